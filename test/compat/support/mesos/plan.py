"""What both Python frameworks want. mesos.test.ts describes it."""

import sys

url, user, token, command = sys.argv[1:]
waiting = {
    "text": lambda has: has["rackid"]["text"]["value"] == "r1",
    "scalar": lambda has: has["level"]["scalar"]["value"] > 2,
    "ranges": lambda has: any(each["begin"] <= 15 <= each["end"] for each in has["vlans"]["ranges"]["range"]),
}
names = list(waiting)


def task_for(offer):
    attributes = {each["name"]: each for each in offer["attributes"]}
    name = next((name for name, suits in waiting.items() if suits(attributes)), None)
    if name is None:
        return None
    del waiting[name]
    size = {"cpus": 0.5, "mem": 64, "disk": 10}
    return {
        "name": name,
        "task_id": {"value": name},
        "agent_id": offer["agent_id"],
        "resources": [{"name": key, "type": "SCALAR", "scalar": {"value": value}} for key, value in size.items()],
        "command": {"value": command},
    }


def report(status):
    """Returns whether the task is to be killed."""
    kind = "reconciled" if status.get("reason") == "REASON_RECONCILIATION" else "update"
    print(kind, status["task_id"]["value"], status["state"], flush=True)
    return status["task_id"]["value"] == "ranges" and status["state"] == "TASK_RUNNING"
