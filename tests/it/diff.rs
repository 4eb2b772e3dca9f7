//! `diff` on files: what counts as equal, and files as people save them.

use std::fs;
use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Files, Ran, Running};

const CLEAN: &str = "id,at,note,amount\n\
                     1,2026-03-02T10:00:00Z,\"a, \"\"b\"\"\nc\",1.5\n\
                     2,2026-03-02T11:00:00Z,5\" pipe,2\n";

#[test]
fn the_report_answers_in_order() {
    let left = r#"{"id":1,"shop":"a","total":10.00,"user":{"name":"x","city":"Oslo"},"trace":"p","v":1}
{"id":2,"shop":"a","total":20,"user":{"name":"y\u001b[2J","city":"Rome"},"trace":"q","v":1}
{"id":3,"shop":"b","total":5,"user":null,"trace":"r","v":1}
{"id":4,"shop":"b","total":1,"v":1}
{"id":5,"shop":"b","total":7,"v":1}
"#;
    let right = r#"{"user":{"city":"Oslo","name":"x"},"total":1.0004e1,"shop":"a","id":1.0,"v":2}
{"id":2,"shop":"a","total":21,"user":{"name":"","city":"Rome"},"trace":"z","v":2}
{"id":3,"shop":"b","total":5,"v":2}
{"id":4,"shop":"b","total":1,"v":2}
{"id":4,"shop":"b","total":1,"v":2}
{"id":6,"shop":"c","total":7,"v":2}
"#;
    let files = Files::with(&[("old.jsonl", left), ("new.jsonl", right)]);
    let line = "old.jsonl new.jsonl --key id --ignore trace --tolerance total=0.1% \
                --explain 'v=the schema is new' --group-by shop --sum total --differences all.jsonl";
    let ran = Ran::of(&mut files.command(line));
    assert_eq!(ran.code, Some(1));
    let mut lines: Vec<_> = fs::read_to_string(files.path().join("all.jsonl"))
        .unwrap()
        .lines()
        .map(String::from)
        .collect();
    lines.sort();
    let text = ran.stdout.replace(files.path().to_str().unwrap(), ".");
    insta::assert_snapshot!(format!("{text}\n{}", lines.join("\n")));
    assert_eq!(files.diff("refused", line).counts(), [1, 2, 1, 1, 1]);
}

#[test]
fn values_compare_by_meaning_and_exactly() {
    let files = Files::with(&[]);
    for (left, right, is_same) in [
        ("1.0", "1", true),
        ("9007199254740993", "9007199254740992", false),
        ("0.1000000000000000000001", "0.1", false),
        (r#"{"a":[1,{"b":2,"c":3}]}"#, r#"{"a":[1.0,{"c":3,"b":2}]}"#, true),
        ("[1,2]", "[2,1]", false),
        (r#""\u00e9\/""#, r#""é/""#, true),
        ("null", r#""""#, false),
        (r#"{"a":null}"#, "{}", false),
        (r#""1""#, "1", false),
    ] {
        files.write("a", format!(r#"{{"id":1,"v":{left}}}"#));
        files.write("b", format!(r#"{{"v":{right},"id":1}}"#));
        files.diff(if is_same { "done" } else { "refused" }, "a b --key id");
    }
    files.write("c", "id,v,w\n1,\\N,\n");
    files.write("b", r#"{"id":"1","v":null,"w":""}"#);
    files.diff("refused", "c b --key id");
    files.diff("done", r"c b --key id --null '\N'");
}

#[test]
fn common_variants_of_a_csv_file_give_the_same_result_as_the_clean_file() {
    let files = Files::with(&[("clean.csv", CLEAN)]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let with = |delimiter| CLEAN.replace(',', delimiter).replace(&format!("a{delimiter} "), "a, ");
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        with(";"),
        with("\t"),
        format!("sep=|\n{}", with("|")),
        format!("\n{}\n\n,,,\n", CLEAN.replace("\n2,", "\n\n2,")),
        CLEAN.replace("id,at,note", "ID, At ,\"Note\"").trim_end().to_owned(),
        CLEAN
            .replace("2026-03-02T10:00:00Z", "2026/03/02 10:00")
            .replace("T11:00:00Z", " 12:00:00+01:00"),
    ];
    let packed = [gzip.finish().unwrap(), zstd::encode_all(CLEAN.as_bytes(), 0).unwrap()];
    for bytes in texts.map(String::into_bytes).into_iter().chain(packed) {
        files.write("saved", &bytes);
        let ran = files.diff("done", "clean.csv saved --key id --interval-field at");
        assert_eq!(ran.counts(), [2, 0, 0, 0, 0]);
    }
    files.write("bare", CLEAN.split_once('\n').unwrap().1);
    files.diff("done", "clean.csv bare --key id --columns id,at,note,amount");
    files.diff("error", "clean.csv bare --key id").said("`--columns`");
}

#[test]
fn what_cannot_be_read_is_named_with_its_file_and_line() {
    let files = Files::with(&[("clean.csv", CLEAN)]);
    let deep = format!(r#"{{"id":1,"at":1,"v":{}}}"#, "[".repeat(100_000));
    let long = format!("{CLEAN}3,\"{}", "x".repeat(17 << 20));
    let latin = [CLEAN.as_bytes(), b"3,2026-03-02,caf\xe9,1\n"].concat();
    let texts = [
        (
            format!("{CLEAN}3,2026-03-02,a\n"),
            "bad:5: the record has 3 cells, but the file has 4 columns",
        ),
        (format!("{CLEAN}3,2026-03-02,\"a\"b,1\n"), "bad:5: text follows a closing quote"),
        (
            format!("{CLEAN}3,03/02/2026,a,1\n"),
            "bad:5: `at` is \"03/02/2026\", which is neither a number",
        ),
        (format!("{CLEAN}3,\"open\n4,5\n"), "bad from line 5 onwards: a quote is never closed"),
        (
            format!("{CLEAN}3,1772409600,a,1\n"),
            "`at` is a number in some records, and a time in others",
        ),
        (CLEAN.replace('\n', "\r"), "bare CR"),
        (CLEAN.replace("note", "ID"), "two columns named `ID`"),
        (
            "\n{\"id\":1,\"at\":\"2026-03-02\"}\n{\"id\":2,".into(),
            "bad:3: the record is not a valid JSON object",
        ),
        ("{\"id\":1,\"id\":2,\"at\":1}".into(), "bad:1: the field `id` is there twice"),
        ("{\"at\":1}".into(), "bad:1: it has no `id`"),
        (deep, "deeper than the limit of 64"),
        (long, "from line 5 onwards: a record is over the limit of 16.0 MiB"),
    ];
    let bytes = [
        (latin, "bad:5: it is not UTF-8"),
        (b"\xff\xfei\0d\0".into(), "UTF-16"),
        (b"PAR1 and no more".into(), "Parquet"),
    ];
    for (bytes, complaint) in
        texts.map(|(text, said)| (text.into_bytes(), said)).into_iter().chain(bytes)
    {
        files.write("bad", bytes);
        files.diff("error", "clean.csv bad --key id --interval-field at").said(complaint);
    }
    let packed = zstd::encode_all(CLEAN.repeat(9).as_bytes(), 0).unwrap();
    files.write("bad", &packed[..packed.len() - 5]);
    files.diff("error", "clean.csv bad --key id --format csv").said("incomplete frame");
}

#[test]
fn a_field_that_neither_side_has_is_an_error_with_the_nearest_name() {
    let files =
        Files::with(&[("a", r#"{"order_id":1,"user":{"city":"x"},"amount":1}"#), ("none", "")]);
    for (flags, nearest) in [
        ("--key orderid", "order_id"),
        ("--key order_id --ignore user.citi", "user.city"),
        ("--key order_id --tolerance amout=1", "amount"),
    ] {
        files.diff("error", &format!("a a {flags}")).said(&format!("did you mean `{nearest}`?"));
    }
    files.diff("done", "a a --key user.city");
    files.diff("refused", "none none --key id").said("no record was compared");
}

#[test]
fn the_interval_is_what_both_sides_cover() {
    let lines = |minutes: std::ops::Range<u32>| -> String {
        minutes.map(|n| format!("{{\"n\":{n},\"at\":\"2026-03-02T10:{n:02}:00Z\"}}\n")).collect()
    };
    let files = Files::with(&[("a", &lines(0..40)), ("b", &lines(10..50)), ("none", "")]);
    for (flags, matched) in [
        ("at", 30),
        ("at --warm-up 5m --settle 90s", 23),
        ("n --warm-up 5 --settle 2", 23),
        ("at --from '2026-03-02 10:20' --until 2026-03-02T11:30+01:00", 10),
    ] {
        let ran = files.diff("done", &format!("a b --key n --interval-field {flags}"));
        assert_eq!(ran.counts()[0], matched, "{flags}");
        assert_eq!(ran.json["accounts"]["left"]["outside_interval"], 40 - matched);
    }
    files.diff("error", "a b --key n --interval-field n --settle 5m").said("has the wrong type");
    files.diff("refused", "a b --key n --interval-field n --warm-up 99").said("no record");
    assert_eq!(files.diff("refused", "a none --key n --interval-field n").counts()[2], 40);
}

#[test]
fn parquet_of_every_type_equals_its_json_and_its_csv() {
    let files = Files::with(&[]);
    files.sql(
        "CREATE TABLE t AS SELECT 9007199254740993 + i AS id, i::TINYINT AS tiny, 4000000000::UINTEGER AS big,
           (i / 3)::DOUBLE AS ratio, 0.1::FLOAT AS tenth, (-i / 8)::DECIMAL(9, 3) AS small,
           123456789012345678901234.5::DECIMAL(30, 2) AS wide, i % 2 = 0 AS even, 'é' || i AS name,
           DATE '2026-03-02' + i::INT AS day, TIMESTAMP '2026-03-02 10:00:00.123456' AS moment,
           TIME '10:00:01' AS clock, '123e4567-e89b-12d3-a456-426614174000'::UUID AS uuid,
           CASE WHEN i % 3 > 0 THEN i END AS maybe,
           CASE WHEN i % 4 > 0 THEN {'city': 'x', 'tags': CASE WHEN i % 3 > 0 THEN range(i % 5) END} END AS nested,
           [{'a': [[i, NULL], []]}, NULL] AS deep, MAP {'k': i, 'a': NULL} AS pairs
         FROM range(100) AS r(i);
         CREATE TABLE many AS SELECT * REPLACE (id + 100 * j AS id) FROM t, range(50) AS s(j);
         COPY many TO 'a.parquet' (ROW_GROUP_SIZE 2048);
         COPY (FROM many ORDER BY id DESC) TO 'b.parquet' (COMPRESSION zstd, PARQUET_VERSION v2);
         COPY (SELECT * REPLACE (0.1 AS tenth) FROM many) TO 'c.json';
         COPY (SELECT * REPLACE (to_json(nested) AS nested, to_json(deep) AS deep, to_json(pairs) AS pairs) FROM many) TO 'd.csv';
         COPY (SELECT * REPLACE (CASE WHEN j = 7 THEN [] ELSE deep END AS deep) FROM many) TO 'e.parquet'",
    );
    // DuckDB rounds a wide decimal on its way into JSON.
    for other in ["b.parquet", "c.json --ignore wide", "d.csv --null ''"] {
        let ran = files.diff("done", &format!("a.parquet {other} --key id,moment"));
        assert_eq!(ran.counts()[0], 5000);
    }
    let ran = files.diff("refused", "a.parquet e.parquet --key id");
    assert_eq!(
        ran.json["fields"],
        json!([{"field": "deep", "keys": 100, "explained": Value::Null}])
    );

    // A damaged file never makes flinkup crash.
    let whole = fs::read(files.path().join("a.parquet")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let mut bytes = whole.clone();
        let at = random.usize(4..bytes.len() - 100);
        bytes[at..at + 50].fill(0xff);
        files.write("bad", bytes);
        let ran = Ran::of(&mut files.command("bad bad --key id"));
        assert!(matches!(ran.code, Some(0..=2)), "{}", ran.stderr);
    }
}

#[test]
fn a_spill_leaves_nothing_behind_however_it_ends() {
    let lines: String =
        (0..400_000).map(|id| format!("{id},some text to fill the memory\n")).collect();
    let files = Files::with(&[("a", &lines), ("spill/.keep", "")]);
    let spill = files.path().join("spill");
    let start = || {
        let line = "a a --key id --columns id,text --memory 16MiB --output json";
        Running::start(files.command(line).env("TMPDIR", &spill))
    };
    for signal in [Signal::INT, Signal::KILL] {
        let running = start();
        let open = format!("/proc/{}/fd", running.pid());
        lab::wait_until("a spill", || {
            let mut files = fs::read_dir(&open).unwrap().flatten();
            files.any(|file| fs::read_link(file.path()).is_ok_and(|it| it.starts_with(&spill)))
        });
        running.signal(signal);
        assert_ne!(running.finish().code, Some(0));
    }
    assert_eq!(start().finish().expect("done").counts()[0], 400_000);
    assert_eq!(fs::read_dir(&spill).unwrap().count(), 1);
}

#[test]
fn the_file_of_differences_is_never_one_of_the_inputs() {
    let (left, right) = ("{\"id\":1}\n", "{\"id\":2}\n");
    let files = Files::with(&[("old.jsonl", left), ("new/part-0", right)]);
    std::os::unix::fs::symlink("old.jsonl", files.path().join("link")).unwrap();
    fs::hard_link(files.path().join("old.jsonl"), files.path().join("twin")).unwrap();
    for output in ["old.jsonl", "./new/../new/part-0", "link", "twin"] {
        files
            .diff("error", &format!("old.jsonl new --key id --differences {output}"))
            .said("is one of the inputs");
    }
    let texts = ["old.jsonl", "new/part-0"]
        .map(|name| fs::read_to_string(files.path().join(name)).unwrap());
    assert_eq!(texts, [left, right]);
}
