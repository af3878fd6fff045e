import { hostAndPort } from "../../system/hosts.ts";
import { HttpClient } from "../../system/http/client.ts";
import { NetworkFailure } from "../../system/http/failures.ts";
import { codeOf } from "../../util/errors.ts";
import type { Finding, Prober } from "./finding.ts";
import type { OwnAddresses } from "./own-addresses.ts";

const client = new HttpClient({ route: "direct" });
/** A server that is cut off in the middle of its answer logs an error, so an answer of the usual size is read to its end. */
const longestBodyBytes = 64 * 1024;
/** The others are for an address that this machine does not have, as ::1 without IPv6. */
const nobodyListens = /^E(CONNREFUSED|ADDRNOTAVAIL|AFNOSUPPORT|NETUNREACH|HOSTUNREACH|INVAL)$/;

/** Returns nothing if nobody listens at that address. */
type Attempt = (url: URL, signal: AbortSignal) => Promise<Finding | undefined>;

export function tcpProber(port: number, addresses: OwnAddresses): Prober {
  return onAnyAddress(`connecting to port ${port}`, "was refused", port, addresses, async (url, signal) => {
    const socket = await client.dial(url, signal);
    // With nobody listening, the kernel can connect a socket to itself.
    const isSelf = socket.localPort === port;
    socket.destroy();
    return isSelf ? undefined : {};
  });
}

export function httpProber(port: number, path: string, timeoutMs: number, addresses: OwnAddresses): Prober {
  // A query may have a key in it.
  const name = `GET ${path.replace(/\?.*/s, "").slice(0, 200)}`;
  return onAnyAddress(name, `found nothing listening on port ${port}`, port, addresses, async (url, signal) => {
    const headers = { "user-agent": "creel-health-check" };
    // The signal is the timeout, and has to fire first.
    const response = await client.send(url, { path, headers, signal, silenceMs: Math.min(timeoutMs + 1000, 2 ** 30) });
    const { statusCode = 0 } = response;
    let bytes = 0;
    try {
      for await (const chunk of response) {
        bytes += chunk.length;
        if (bytes > longestBodyBytes) break;
      }
    } catch {
      return { problem: `${name} answered ${statusCode}, and then broke off` };
    }
    return statusCode >= 200 && statusCode < 400 ? {} : { problem: `${name} answered ${statusCode}` };
  });
}

function onAnyAddress(name: string, refused: string, port: number, addresses: OwnAddresses, attempt: Attempt): Prober {
  let lastHeard: string | undefined;
  const tryAt = (address: string, signal: AbortSignal): Promise<Finding | undefined> =>
    attempt(new URL(`http://${hostAndPort(address, port)}`), signal).catch((error) => {
      const code = codeOf(error) ?? "";
      if (nobodyListens.test(code)) return undefined;
      if (code.startsWith("HPE_")) return { problem: `${name} got an answer that is not HTTP` };
      if (code === "ETIMEDOUT") return { problem: `${name} timed out` };
      if (code === "ECONNRESET" || (error instanceof NetworkFailure && error.stage === "lost"))
        return { problem: `${name} was cut off without an answer` };
      throw error;
    });
  return {
    name,
    async probe(signal) {
      for (const address of new Set([lastHeard ?? [], addresses.all].flat())) {
        const finding = await tryAt(address, signal);
        if (!finding) continue;
        lastHeard = address;
        return finding;
      }
      return { problem: `${name} ${refused}` };
    },
  };
}
