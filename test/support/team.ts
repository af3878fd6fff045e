import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import type { Sandbox } from "./sandbox.js";
import { WebHdfs } from "./webhdfs.ts";
import { YarnRest } from "./yarn-rest.ts";
import { hadoopEnv, tokenOfKind, YarnRpc } from "./yarn-rpc.ts";

/** A server with tokens and this creel.yaml, and one agent. */
export async function startTeam(box: Sandbox, settings: object, serverOptions = {}) {
  const config = box.write("creel.yaml", JSON.stringify(settings));
  const server = await box.startServer(["--auth", "token", "--config", config], serverOptions);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const startAgent = (name: string, CREEL_TOKEN: string) =>
    box.startAgent(name, ["--run-as", userInfo().username], { env: { CREEL_TOKEN } });
  await startAgent("ash", (await box.api("POST", "/tokens", { user: "agent", role: "agent" })).token);
  const anonymous = await YarnRpc.of(box);
  const rpcWith = (credentials, more = {}) =>
    anonymous.as({ token: tokenOfKind(credentials, "RM_DELEGATION_TOKEN"), ...more });
  return {
    server,
    startAgent,
    anonymous,
    rpcWith,
    /** With a client for each front door. */
    async newUser(user: string, more = {}) {
      const made = await box.api("POST", "/tokens", { user, ...more });
      const { token } = made;
      return {
        ...made,
        api: (method: string, path: string, body?) => box.api(method, path, body, token),
        rest: new YarnRest(box.url, { authorization: `Bearer ${token}` }),
        files: new WebHdfs(box, user, token),
        rpc: async () => rpcWith((await hadoopEnv(box, token)).credentials),
      };
    },
    async reload(changes = {}) {
      box.write("creel.yaml", JSON.stringify({ ...settings, ...changes }));
      await box.api("POST", "/config/reload");
    },
  };
}

/** Once the log is being followed: a promise of "cut" if it breaks off, and otherwise of its text. */
export async function followLog(box: Sandbox, id: string, token: string, headers = {}) {
  const url = `${box.url}/creel/v1/containers/${(await box.containers(id))[0].id}/logs/stdout?follow=true`;
  const response = await fetch(url, { headers: { authorization: `Bearer ${token}`, ...headers } });
  if (!response.ok) throw new Error(await response.text());
  return { rest: response.text().catch(() => "cut") };
}
