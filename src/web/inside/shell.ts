import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { ExecChannel, streamNumbers } from "../../link/exec-channel.ts";
import { call, path } from "../api.ts";
import { openUnderPolicy } from "./policy.ts";

/** Runs a shell in the container, and gives its exit code. Its screen stays in `element` until the signal fires. */
export async function runShell(containerId: string, element: HTMLElement, signal: AbortSignal): Promise<number> {
  signal.throwIfAborted();
  const { fontFamily, color, backgroundColor } = getComputedStyle(element);
  const theme = { foreground: color, background: backgroundColor };
  const terminal = new Terminal({ fontFamily, fontSize: 13, theme, scrollback: 5000 });
  const fitting = new FitAddon();
  terminal.loadAddon(fitting);
  openUnderPolicy(terminal, element, signal);
  fitting.fit();
  const resizing = new ResizeObserver(() => fitting.fit());
  resizing.observe(element);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    terminal.dispose();
  });
  const body = { terminal: { columns: terminal.cols, rows: terminal.rows } };
  const route = path`containers/${containerId}/execs`;
  const { ticket } = await call<{ ticket: string }>(route, { method: "POST", body, signal }).catch((refusal) => {
    terminal.dispose();
    throw refusal;
  });
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path`/creel/v1/execs/${ticket}`);
  socket.binaryType = "arraybuffer";
  const channel = new ExecChannel((message) => socket.send(message));
  return new Promise<number>((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    socket.onclose = () => reject(new Error("the connection to the shell broke off"));
    socket.onmessage = ({ data }) => {
      const message = channel.receive(typeof data === "string" ? data : new Uint8Array(data));
      if (message?.kind === "data")
        terminal.write(message.bytes, () => channel.tell({ kind: "ack", bytes: message.bytes.length }));
      else if (message?.kind === "started") connectKeys(terminal, channel);
      else if (message?.kind === "exit") resolve(message.code);
      else if (message?.kind === "error") reject(new Error(message.message));
    };
  }).finally(() => {
    channel.close();
    socket.close();
    terminal.blur();
  });
}

function connectKeys(terminal: Terminal, channel: ExecChannel): void {
  let sent = Promise.resolve();
  const send = (bytes: Uint8Array): void => {
    sent = sent.then(() => channel.write(streamNumbers.stdin, bytes));
  };
  const tellSize = (): void => channel.tell({ kind: "resize", columns: terminal.cols, rows: terminal.rows });
  terminal.onData((text) => send(new TextEncoder().encode(text)));
  // The oldest kind of mouse report is not text.
  terminal.onBinary((bytes) => send(Uint8Array.from(bytes, (each) => each.charCodeAt(0))));
  terminal.onResize(tellSize);
  tellSize();
  terminal.focus();
}
