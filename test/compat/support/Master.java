import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.security.PrivilegedExceptionAction;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest.ContainerRequestBuilder;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** A master on the stock AMRMClient and NMClient. It prints what it sees as `name: value` lines, for the test to judge. */
public final class Master {
  private final AMRMClient<ContainerRequest> scheduler = AMRMClient.createAMRMClient();
  private final NMClient nodes = NMClient.createNMClient();
  private final List<Container> granted = new ArrayList<>();
  private final Map<ContainerId, Integer> exits = new HashMap<>();
  private final List<Container> inherited;
  private int asks;

  private Master(Configuration conf) throws Exception {
    for (var service : List.of(scheduler, nodes)) {
      service.init(conf);
      service.start();
    }
    inherited = scheduler.registerApplicationMaster("localhost", -1, "").getContainersFromPreviousAttempts();
  }

  /** In a container: the first attempt starts a worker and dies, and the second takes the worker over. */
  public static void main(String[] unused) throws Exception {
    Configuration conf = new YarnConfiguration();
    var file = new java.io.File(System.getenv("HADOOP_TOKEN_FILE_LOCATION"));
    Credentials credentials = Credentials.readTokenStorageFile(file, conf);
    var token = credentials.getToken(new Text("vault"));
    say("token", token.getKind() + " " + token.getService() + " " + new String(token.getPassword()));
    say("secret", new String(credentials.getSecretKey(new Text("key"))));
    Master master = new Master(conf);
    if (master.inherited.isEmpty()) {
      say("worker", master.start(master.obtain(master.ask()), "exec sleep 600").getId());
      Runtime.getRuntime().halt(1);
    }
    Container worker = master.inherited.get(0);
    say("worker", worker.getId());
    say("state", master.statusOf(worker).getState());
    master.nodes.stopContainer(worker.getId(), worker.getNodeId());
    say("stopped", master.exitOf(worker));
    master.finish();
  }

  /** Needs a node at 127.0.0.1 in rack r1, and one at 127.0.0.2 in rack r2 that has a GPU and the label fast. */
  static void runUnmanaged(YarnClient yarn, Configuration conf) throws Exception {
    var submission = yarn.createApplication().getApplicationSubmissionContext();
    submission.setUnmanagedAM(true);
    submission.setAMContainerSpec(ContainerLaunchContext.newInstance(null, null, null, null, null, null));
    ApplicationId id = yarn.submitApplication(submission);
    say("id", id);
    say("attempt", yarn.getApplicationAttemptReport(ApplicationAttemptId.newInstance(id, 1)).getYarnApplicationAttemptState());
    var user = UserGroupInformation.createRemoteUser("master");
    var token = yarn.getAMRMToken(id);
    token.setService(org.apache.hadoop.yarn.client.ClientRMProxy.getAMRMTokenService(conf));
    user.addToken(token);
    user.doAs((PrivilegedExceptionAction<Void>) () -> {
      Master master = new Master(conf);
      master.tryPlaces();
      master.tryLifecycle();
      master.finish();
      return null;
    });
  }

  private void tryPlaces() throws Exception {
    for (String host : List.of("127.0.0.1", "127.0.0.2")) {
      place("strict host " + host, ask().nodes(new String[] {host}).relaxLocality(false));
      place("relaxed host " + host, ask().nodes(new String[] {host}));
      scheduler.updateBlacklist(List.of(host), null);
      place("not " + host, ask());
      scheduler.updateBlacklist(null, List.of(host));
    }
    for (String rack : List.of("/r1", "/r2")) {
      place("strict rack " + rack, ask().racks(new String[] {rack}).relaxLocality(false));
      place("relaxed rack " + rack, ask().racks(new String[] {rack}));
    }
    place("relaxed, absent host", ask().nodes(new String[] {"127.0.0.9"}));
    place("label", ask().nodeLabelsExpression("fast"));
    Container gpu = obtain(ask().capability(Resource.newInstance(64, 1, Map.of("yarn.io/gpu", 1L))));
    say("gpu", gpu.getNodeId().getHost() + " " + gpu.getResource().getResourceValue("yarn.io/gpu"));
    say("gpu seen", exitOf(start(gpu, "test \\$CUDA_VISIBLE_DEVICES = 0")));

    // One that came earlier and could be placed would be granted first.
    ContainerRequest hopeless = ask().nodes(new String[] {"127.0.0.9"}).relaxLocality(false).build();
    scheduler.addContainerRequest(hopeless);
    place("behind a strict, absent host", ask().nodeLabelsExpression("fast"));
    say("strict, absent host", granted.size());
    scheduler.removeContainerRequest(hopeless);
  }

  private void tryLifecycle() throws Exception {
    Container unused = obtain(ask());
    scheduler.releaseAssignedContainer(unused.getId());
    say("released", exitOf(unused));
    Container failing = start(obtain(ask()), "exit 7");
    say("exited", exitOf(failing) + " " + statusOf(failing).getExitStatus());
    Container worker = start(obtain(ask()), "exec sleep 600");
    say("started", statusOf(worker).getState());
    nodes.stopContainer(worker.getId(), worker.getNodeId());
    say("stopped", exitOf(worker) + " " + statusOf(worker).getState());
    try {
      obtain(ask().capability(Resource.newInstance(1_000_000, 1)));
    } catch (YarnException refusal) {
      say("too large", refusal.getClass().getSimpleName() + " " + refusal.getMessage().lines().findFirst().get());
    }
  }

  private ContainerRequestBuilder ask() {
    return ContainerRequest.newBuilder().capability(Resource.newInstance(64, 1)).priority(Priority.newInstance(++asks));
  }

  private void place(String name, ContainerRequestBuilder ask) throws Exception {
    Container container = obtain(ask);
    say(name, container.getNodeId().getHost());
    scheduler.releaseAssignedContainer(container.getId());
  }

  private Container obtain(ContainerRequestBuilder ask) throws Exception {
    ContainerRequest request = ask.build();
    scheduler.addContainerRequest(request);
    beatUntil(() -> granted.stream().anyMatch(each -> each.getPriority().equals(request.getPriority())));
    scheduler.removeContainerRequest(request);
    return granted.remove(granted.size() - 1);
  }

  private Container start(Container container, String command) throws Exception {
    nodes.startContainer(container, ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of(command), null, null, null));
    return container;
  }

  private ContainerStatus statusOf(Container container) throws Exception {
    return nodes.getContainerStatus(container.getId(), container.getNodeId());
  }

  private int exitOf(Container container) throws Exception {
    beatUntil(() -> exits.containsKey(container.getId()));
    return exits.get(container.getId());
  }

  private void beatUntil(Callable<Boolean> isDone) throws Exception {
    for (int beats = 0; !isDone.call(); beats++) {
      if (beats == 1200) throw new IllegalStateException("no answer to ask " + asks);
      if (beats > 0) Thread.sleep(25);
      var reply = scheduler.allocate(0.5f);
      granted.addAll(reply.getAllocatedContainers());
      for (var status : reply.getCompletedContainersStatuses()) exits.put(status.getContainerId(), status.getExitStatus());
    }
  }

  private void finish() throws Exception {
    scheduler.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "all done", "");
    scheduler.stop();
  }

  private static void say(String name, Object value) {
    System.out.println(name + ": " + value);
  }
}
