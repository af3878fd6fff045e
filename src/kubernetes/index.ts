import { setMaxListeners } from "node:events";
import type { KubernetesSettings } from "../model/pods.ts";
import type { Supplier, SupplierContext } from "../server/pools/supplier.ts";
import { connect } from "./connect.ts";
import { Controller } from "./controller.ts";
import { preflight } from "./preflight.ts";

export async function kubernetesSupplier(settings: KubernetesSettings, context: SupplierContext): Promise<Supplier> {
  const api = await connect(settings);
  return {
    location: `namespace ${api.namespace} of ${api.address}`,
    check: (pools) => preflight(api, pools, context.clusterId),
    run(signal) {
      setMaxListeners(0, signal);
      return new Controller(api, context, signal).run();
    },
  };
}
