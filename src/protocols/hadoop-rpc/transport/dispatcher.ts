import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { encode } from "../../../hadoop/wire/encoder.ts";
import { decode } from "../../../hadoop/wire/messages.ts";

/** Who is on a connection. `Ticket` is whatever the dispatcher makes of a token. */
export interface Peer<PresentedToken> {
  /** The caller's IP address, and the one that it dialled. */
  address: string;
  dialled: string;
  /** Set when the peer has proved that it holds a token. */
  token?: PresentedToken;
  /** The name that it gives, which proves nothing. */
  claimedUser?: string;
  /** A client that acts for another user gives that user's name as the claim, and its own here. */
  realUser?: string;
}

/** The client builds this Java class, and decides by it whether to try again. */
export interface RemoteError {
  javaClass: string;
  message: string;
}

/** All that the transport knows of what it carries. */
export interface Dispatcher<PresentedToken> {
  /** Whether every caller must have a token, and encrypt. Any that has one may. */
  requiresPrivacy: boolean;
  /** Every password that a token with this identifier could have. */
  passwords(identifier: Buffer): { password: Uint8Array; token: PresentedToken }[];
  /** Nothing when it has no such method. */
  find(protocol: string, method: string): Method<Peer<PresentedToken>> | undefined;
  /** Whether this caller may send a large request. */
  isTrusted(peer: Peer<PresentedToken>): boolean;
  explain(error: unknown): RemoteError;
}

export type Method<Context> = (request: Uint8Array, context: Context) => Promise<Uint8Array>;
export type Methods<Context> = Record<string, Method<Context>>;

export function method<Request extends DescMessage, Reply extends DescMessage, Context>(
  requestSchema: Request,
  replySchema: Reply,
  handle: (request: MessageShape<Request>, context: Context) => Promise<MessageInitShape<Reply>>,
): Method<Context> {
  return async (request, context) =>
    encode(replySchema, await handle(decode(requestSchema, request, "the request"), context));
}
