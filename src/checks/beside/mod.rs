//! A job that runs beside the live one: whether the two keep apart, and how they compare.

pub mod caught_up;
pub mod isolation;
pub mod outputs;
