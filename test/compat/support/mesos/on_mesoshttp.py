from mesoshttp.client import MesosClient

import plan

MesosClient.WAIT_TIME = 0.3
client = MesosClient([plan.url], frameworkName="mesoshttp", max_reconnect=1000)
client.set_credentials(plan.user, plan.token)
client.requests_auth = (plan.user, plan.token)
client.set_failover_timeout(600)


def subscribed(driver):
    print("subscribed", client.frameworkId, flush=True)
    if not plan.waiting:
        driver.reconcile([{"task_id": {"value": name}} for name in plan.names])


def offered(offers):
    for offer in offers:
        task = plan.task_for(offer.get_offer())
        if task:
            offer.accept([task])
        else:
            offer.decline()


def updated(update):
    status = update["status"]
    if plan.report(status):
        client.get_driver().kill(status["agent_id"]["value"], status["task_id"]["value"])


client.on(MesosClient.SUBSCRIBED, subscribed)
client.on(MesosClient.OFFERS, offered)
client.on(MesosClient.UPDATE, updated)
client.register()
