import { CreelError } from "../../client/errors.ts";
import { call, newAppId, path } from "../api.ts";
import { shortId } from "../format.ts";
import { claimedUser } from "../session.ts";
import { recall, remember } from "../store.ts";
import type { Job } from "../types.ts";
import { checkPickedFiles, type Picked, uploadAll, withChecksums } from "./files.ts";

/**
 * The last submit, until the page knows what came of it. It outlasts the view. Its id also outlasts a reload, but its
 * contents are not stored, since a job may hold a secret.
 */
let unanswered: { id: string; contents?: string } | undefined;
let isSending = false;

function setUnanswered(submit: typeof unanswered): void {
  unanswered = submit;
  remember("submit", submit?.id, "sessionStorage");
}

/** Returns the application's id. However often it is tried after a lost answer, the job runs once. */
export async function submitOnce(job: Job, picked: readonly Picked[]): Promise<string> {
  if (isSending) throw new Error("the last submit is still on its way; wait for its answer");
  isSending = true;
  try {
    return await submit(job, picked);
  } finally {
    isSending = false;
  }
}

async function submit(job: Job, picked: readonly Picked[]): Promise<string> {
  const uploads = await checkPickedFiles(job, picked);
  const contents = JSON.stringify([job, claimedUser.value, [...uploads.values()].map(({ key }) => key)]);
  const earlierId = unanswered?.id ?? recall("submit", "sessionStorage");
  const isRepeat = unanswered?.contents === contents;
  if (earlierId !== undefined && (await exists(earlierId))) {
    setUnanswered(undefined);
    if (isRepeat) return earlierId;
    throw new Error(
      `your last submit did arrive, and is application ${shortId(earlierId)}; to run this job as well, press Submit again`,
    );
  }
  // The earlier request may still be on its way. Under one id only the first is stored, so another job needs a new id.
  const id = (isRepeat ? earlierId : undefined) ?? (await newAppId());
  try {
    await uploadAll(uploads, id);
    setUnanswered({ id, contents });
    await call(path`apps/${id}`, { method: "PUT", body: withChecksums(job, uploads) });
  } catch (error) {
    if (isRefusal(error)) setUnanswered(undefined);
    throw error;
  }
  setUnanswered(undefined);
  return id;
}

/** After any other failure, such as a proxy's 504, the job may have been stored all the same. */
const isRefusal = (error: unknown): boolean =>
  error instanceof CreelError && ["invalid", "forbidden", "notFound", "conflict", "tooLarge"].includes(error.code);

const exists = (id: string): Promise<boolean> =>
  call(path`apps/${id}`).then(
    () => true,
    (error) => (error.code === "notFound" ? false : Promise.reject(error)),
  );
