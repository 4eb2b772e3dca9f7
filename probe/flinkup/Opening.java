package flinkup;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.Optional;
import java.util.OptionalLong;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.hashmap.HashMapStateBackend;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.graph.StreamConfig;
import org.apache.flink.streaming.api.operators.Output;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorFactory;
import org.apache.flink.streaming.api.operators.StreamOperatorFactoryUtil;
import org.apache.flink.streaming.api.operators.StreamOperatorStateContext;
import org.apache.flink.streaming.api.operators.StreamTaskStateInitializer;
import org.apache.flink.streaming.api.operators.StreamTaskStateInitializerImpl;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.tasks.ProcessingTimeService;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.util.IOUtils;

/**
 * Opens one operator with no state, notes the states that it registers, and closes it again. The
 * operator gets no record and no timer, and its output goes nowhere.
 *
 * <p>Flink's interfaces are implemented with proxies, because their methods differ by version.
 */
final class Opening implements Runnable {
  volatile ObjectNode result;

  private final StreamTask<Object, ?> task;
  private final StreamConfig config;
  private final JsonNode saved;
  private final RegisteredStates states = new RegisteredStates();
  private StreamOperatorStateContext context;

  @SuppressWarnings("unchecked")
  Opening(StreamTask<?, ?> task, StreamConfig config, JsonNode saved) {
    this.task = (StreamTask<Object, ?>) task;
    this.config = config;
    this.saved = saved;
  }

  @Override
  public void run() {
    try {
      open(false);
    } catch (Throwable e) {
      result = DryStartOperator.failure(e);
      return;
    }
    // A build that migrates a state often registers the old state only if it is being restored.
    if (states.lacksAnyOf(saved.path("states"))) {
      try {
        open(true);
      } catch (Throwable e) {
        // Such code can expect values in its state, and here the state is empty. The states that
        // it registered before it threw have been noted.
      }
    }
    try {
      ObjectNode out = Probe.JSON.createObjectNode();
      states.describe(saved, out);
      Compatibility.ofKey(saved, config.getStateKeySerializer(loader()), out);
      FilledStates.describe(saved.path("streams"), out);
      result = out;
    } catch (Throwable e) {
      result = DryStartOperator.failure(e).put("is_own_fault", true);
    }
  }

  @SuppressWarnings("unchecked")
  private void open(boolean isRestored) throws Exception {
    StreamOperatorFactory<Object> factory = config.getStreamOperatorFactory(loader());
    Output<StreamRecord<Object>> nowhere = proxy(Output.class, (self, method, args) -> null);
    Tuple2<StreamOperator<Object>, Optional<ProcessingTimeService>> made =
        StreamOperatorFactoryUtil.createOperator(factory, task, config, nowhere, null);
    made.f1.ifPresent(ProcessingTimeService::quiesce);
    StreamOperator<Object> operator = made.f0;
    StreamTaskStateInitializer flinks =
        new StreamTaskStateInitializerImpl(task.getEnvironment(), new HashMapStateBackend());
    InvocationHandler initializer =
        (self, method, args) -> {
          context = (StreamOperatorStateContext) call(method, flinks, args);
          return isRestored ? asRestored(context) : context;
        };
    context = null;
    try {
      operator.initializeState(proxy(StreamTaskStateInitializer.class, initializer));
      operator.open();
    } finally {
      try {
        if (context != null) {
          states.collect(context, operator, task.getExecutionConfig());
        }
      } finally {
        IOUtils.closeQuietly(operator::close);
      }
    }
  }

  private static StreamOperatorStateContext asRestored(StreamOperatorStateContext context) {
    return proxy(
        StreamOperatorStateContext.class,
        (self, method, args) -> {
          switch (method.getName()) {
            case "isRestored":
              return true;
            case "getRestoredCheckpointId":
              return OptionalLong.of(1);
            default:
              return call(method, context, args);
          }
        });
  }

  private static Object call(Method method, Object target, Object[] args) throws Throwable {
    try {
      return method.invoke(target, args);
    } catch (InvocationTargetException e) {
      throw e.getCause();
    }
  }

  private static <T> T proxy(Class<T> type, InvocationHandler handler) {
    return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
  }

  private static ClassLoader loader() {
    return Thread.currentThread().getContextClassLoader();
  }
}
