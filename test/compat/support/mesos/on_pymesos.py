from urllib.parse import urlparse

from pymesos import MesosSchedulerDriver, Scheduler

import plan


class Framework(Scheduler):
    def registered(self, driver, framework_id, master):
        print("subscribed", framework_id["value"], flush=True)

    def reregistered(self, driver, master):
        print("subscribed", driver.framework_id, flush=True)
        driver.reconcileTasks([{"task_id": {"value": name}} for name in plan.names])

    def resourceOffers(self, driver, offers):
        for offer in offers:
            task = plan.task_for(offer)
            driver.launchTasks(offer["id"], [task] if task else [], {"refuse_seconds": 3600})

    def statusUpdate(self, driver, status):
        if plan.report(status):
            driver.killTask(status["task_id"])


info = {"user": plan.user, "name": "pymesos"}
MesosSchedulerDriver(Framework(), info, urlparse(plan.url).netloc, principal=plan.user, secret=plan.token).run()
