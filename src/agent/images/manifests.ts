import { constants } from "node:os";
import { z } from "zod";
import { digestPattern } from "../../model/image-name.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { quote } from "../../util/wording.ts";
import { parseDocument } from "./documents.ts";
import type { Image } from "./images.ts";
import { chooseForNode, runsHere, wrongPlatform } from "./platform.ts";
import type { Descriptor, Repository } from "./repository.ts";

export type ImageConfig = Pick<Image, "entrypoint" | "cmd" | "env" | "workingDir" | "stopSignal">;

export interface Layer extends Descriptor {
  /** The digest of its tar, without the compression. */
  diffId: string;
}

const deepestIndex = 4;
const configTypes = /^application\/(vnd\.(oci\.image\.config|docker\.container\.image)\.v1\+json|octet-stream)$/;
const layerTypes =
  /^application\/vnd\.(oci\.image\.layer\.(nondistributable\.)?v1|docker\.image\.rootfs\.(foreign\.)?diff)\.tar([.+](gzip|zstd))?$/;

const text = z.string().nullish();
const words = z.array(z.string()).nullish();
const digest = z.string().regex(digestPattern);
const platform = z.object({ os: text, architecture: text, variant: text });
const descriptor = z.object({ mediaType: text, digest, size: z.int().nonnegative(), platform: platform.nullish() });
/** OCI's forms and Docker's have the same members, and so has an index but for its list. */
const manifestSchema = z.object({
  schemaVersion: z.number(),
  manifests: z.array(descriptor).nullish(),
  config: descriptor.nullish(),
  layers: z.array(descriptor).nullish(),
});
const configSchema = platform.extend({
  config: z.object({ Entrypoint: words, Cmd: words, Env: words, WorkingDir: text, StopSignal: text }).nullish(),
  rootfs: z.object({ diff_ids: z.array(digest).nullish() }),
});

/** Reads what an image, or an index's image for this node, is made of. The lowest layer is first. */
export async function describeImage(
  repository: Repository,
  imageDigest: string,
  signal: AbortSignal,
): Promise<{ config: ImageConfig; layers: Layer[] }> {
  const manifest = await manifestForNode(repository, imageDigest, signal);
  const layers = manifest.layers ?? [];
  if (!manifest.config) throw new Error("its manifest names no config");
  const { mediaType } = manifest.config;
  if (mediaType && !configTypes.test(mediaType)) throw new Error(`it is no container image, but a ${quote(mediaType)}`);
  if (layers.length > limits.imageLayers)
    throw new Error(`it has ${layers.length} layers, which is above the limit of ${limits.imageLayers}`);
  for (const { mediaType, size } of layers) {
    if (mediaType && !layerTypes.test(mediaType))
      throw new Error(
        `a layer has the type ${quote(mediaType)}, and only a tar with gzip, zstd or neither is supported`,
      );
    if (size > limits.uploadBytes) throw new Error(`a layer is above the limit of ${formatBytes(limits.uploadBytes)}`);
  }

  const described = parseDocument(await repository.config(manifest.config, signal), configSchema, "its config");
  if (!runsHere(described)) throw wrongPlatform([described]);
  const diffIds = described.rootfs.diff_ids ?? [];
  if (diffIds.length !== layers.length)
    throw new Error(
      `its manifest and its config differ in their number of layers: ${layers.length} and ${diffIds.length}`,
    );
  const { Entrypoint, Cmd, Env, WorkingDir, StopSignal } = described.config ?? {};
  const variables = (Env ?? []).flatMap((each) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(each) ?? [];
    return name ? [[name, value]] : [];
  });
  return {
    config: {
      entrypoint: Entrypoint ?? [],
      cmd: Cmd ?? [],
      env: Object.fromEntries(variables),
      workingDir: WorkingDir || undefined,
      ...(StopSignal && { stopSignal: signalNamed(StopSignal) }),
    },
    layers: layers.map(({ digest, size }, index) => ({ digest, size, diffId: diffIds[index] as string })),
  };
}

/** As Docker reads STOPSIGNAL. */
function signalNamed(text: string): number | undefined {
  const name = text.toUpperCase().replace(/^SIG/, "");
  const [, aboveMinimum] = /^RTMIN\+(\d\d?)$/.exec(name) ?? [];
  const number = aboveMinimum
    ? 34 + Number(aboveMinimum)
    : (constants.signals[`SIG${name}` as NodeJS.Signals] ?? Number(name));
  if (!Number.isInteger(number) || number < 1 || number > 64) throw new Error("its STOPSIGNAL names no signal");
  return number === constants.signals.SIGTERM ? undefined : number;
}

async function manifestForNode(repository: Repository, imageDigest: string, signal: AbortSignal) {
  let wanted: { digest: string; size?: number } = { digest: imageDigest };
  for (let depth = 0; depth <= deepestIndex; depth++) {
    const bytes = await repository.manifest(wanted.digest, signal);
    if ((wanted.size ?? bytes.length) !== bytes.length)
      throw new Error(`its manifest has the wrong size: ${bytes.length} bytes, and its index says ${wanted.size}`);
    const manifest = parseDocument(bytes, manifestSchema, "its manifest");
    if (manifest.schemaVersion !== 2)
      throw new Error(`its manifest has schema version ${manifest.schemaVersion}; push it again with a current tool`);
    if (!manifest.manifests) return manifest;
    // Two programs could take such a document, with its one digest, for different images.
    if (manifest.layers) throw new Error("its manifest is both an index and an image");
    wanted = chooseForNode(manifest.manifests);
  }
  throw new Error(`its indexes are nested more than ${deepestIndex} deep`);
}
