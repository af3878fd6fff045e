import { type Job, jobSchema } from "../../src/config/job/job.ts";
import { readDocument } from "../../src/config/reader/document.ts";

export function readJobFile(path: string): Job {
  return readDocument(path, jobSchema).value;
}
