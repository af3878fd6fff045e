// A framework on mesos-go, over protobuf. mesos.test.ts says what it does, and reads what it prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/backoff"
	"github.com/mesos/mesos-go/api/v1/lib/extras/scheduler/callrules"
	"github.com/mesos/mesos-go/api/v1/lib/extras/scheduler/controller"
	"github.com/mesos/mesos-go/api/v1/lib/extras/scheduler/eventrules"
	"github.com/mesos/mesos-go/api/v1/lib/extras/store"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli"
	"github.com/mesos/mesos-go/api/v1/lib/httpcli/httpsched"
	"github.com/mesos/mesos-go/api/v1/lib/resources"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/calls"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler/events"
)

func suits(task string, offer mesos.Offer) bool {
	for _, attribute := range offer.Attributes {
		_, hasVlan := mesos.Ranges(attribute.GetRanges().GetRange()).Partition(15)
		switch {
		case task == "text" && attribute.Name == "rackid" && attribute.GetText().GetValue() == "r1",
			task == "scalar" && attribute.Name == "level" && attribute.GetScalar().GetValue() > 2,
			task == "ranges" && attribute.Name == "vlans" && hasVlan:
			return true
		}
	}
	return false
}

// Given an image and a folder to mount, "text" runs in a DOCKER container, and the others in a MESOS one.
func containerOf(task string) *mesos.ContainerInfo {
	if len(os.Args) < 7 {
		return nil
	}
	image, folder, yes := os.Args[5], os.Args[6], true
	container := mesos.ContainerInfo{
		Hostname: &task,
		Volumes:  []mesos.Volume{{Mode: mesos.RO.Enum(), HostPath: &folder, ContainerPath: "/in"}},
	}
	if task == "text" {
		container.Type = mesos.ContainerInfo_DOCKER.Enum()
		container.Docker = &mesos.ContainerInfo_DockerInfo{
			Image: image, Network: mesos.ContainerInfo_DockerInfo_HOST.Enum(), ForcePullImage: &yes,
		}
	} else {
		container.Type = mesos.ContainerInfo_MESOS.Enum()
		container.Mesos = &mesos.ContainerInfo_MesosInfo{
			Image: &mesos.Image{Type: mesos.Image_DOCKER.Enum(), Docker: &mesos.Image_Docker{Name: image}},
		}
	}
	return &container
}

func main() {
	url, user, token, command := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	ids := store.NewInMemorySingleton()
	client := httpcli.New(httpcli.Endpoint(url+"/api/v1/scheduler"), httpcli.Do(httpcli.With(httpcli.BasicAuth(user, token))))
	caller := callrules.New(callrules.WithFrameworkID(store.GetIgnoreErrors(ids))).Caller(httpsched.NewCaller(client))
	size := mesos.Resources{
		resources.NewCPUs(0.5).Resource, resources.NewMemory(64).Resource, resources.NewDisk(10).Resource,
	}
	waiting := map[string]bool{"text": true, "scalar": true, "ranges": true}
	subscriptions := 0

	handlers := events.HandlerFuncs{
		scheduler.Event_SUBSCRIBED: func(ctx context.Context, event *scheduler.Event) error {
			fmt.Println("subscribed", event.GetSubscribed().GetFrameworkID().GetValue())
			if subscriptions++; subscriptions == 1 {
				return nil
			}
			all := map[string]string{"text": "", "scalar": "", "ranges": ""}
			return calls.CallNoData(ctx, caller, calls.Reconcile(calls.ReconcileTasks(all)))
		},
		scheduler.Event_OFFERS: func(ctx context.Context, event *scheduler.Event) error {
			for _, offer := range event.GetOffers().GetOffers() {
				if err := resources.Validate(offer.Resources...); err != nil {
					log.Fatal(err)
				}
				call := calls.Decline(offer.ID)
				for task := range waiting {
					if !suits(task, offer) {
						continue
					}
					delete(waiting, task)
					info := mesos.TaskInfo{
						Name: task, TaskID: mesos.TaskID{Value: task}, AgentID: offer.AgentID,
						Resources: size, Command: &mesos.CommandInfo{Value: &command}, Container: containerOf(task),
					}
					call = calls.Accept(calls.OfferOperations{calls.OpLaunch(info)}.WithOffers(offer.ID))
					break
				}
				if err := calls.CallNoData(ctx, caller, call.With(calls.RefuseSeconds(time.Second))); err != nil {
					return err
				}
			}
			return nil
		},
		scheduler.Event_UPDATE: controller.AckStatusUpdates(caller).AndThen().HandleF(
			func(ctx context.Context, event *scheduler.Event) error {
				status := event.GetUpdate().GetStatus()
				kind := "update"
				if status.Reason != nil && *status.Reason == mesos.REASON_RECONCILIATION {
					kind = "reconciled"
				}
				fmt.Println(kind, status.TaskID.Value, status.GetState())
				if status.TaskID.Value != "ranges" || status.GetState() != mesos.TASK_RUNNING {
					return nil
				}
				return calls.CallNoData(ctx, caller, calls.Kill("ranges", status.GetAgentID().GetValue()))
			}).HandleEvent,
	}

	failover := 10 * time.Minute
	seconds := failover.Seconds()
	log.Fatal(controller.Run(
		context.Background(),
		&mesos.FrameworkInfo{User: user, Name: "mesos-go", FailoverTimeout: &seconds},
		caller,
		controller.WithEventHandler(eventrules.New(controller.LiftErrors().DropOnError(), controller.TrackSubscription(ids, failover)).Handle(handlers)),
		controller.WithFrameworkID(store.GetIgnoreErrors(ids)),
		controller.WithRegistrationTokens(backoff.Notifier(200*time.Millisecond, time.Second, nil)),
		controller.WithSubscriptionTerminated(func(err error) { log.Println(err) }),
	))
}
