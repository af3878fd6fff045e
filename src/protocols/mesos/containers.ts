import { invalid, named } from "../../model/errors.ts";
import { type ImageMount, type ImageSpec, isInEveryImage } from "../../model/image.ts";
import { type ImageField, imageProblems } from "../../model/image-validation.ts";
import { checkedSecretName } from "../../model/secrets.ts";
import { quote } from "../../util/wording.ts";
import {
  type ContainerInfo,
  type ContainerInfo_Docker,
  ContainerInfo_Docker_Network,
  ContainerInfo_Type,
  type Image,
  Image_Type,
  type Volume,
  Volume_Mode,
} from "./scheduler_pb.ts";

type Feature = [isUsed: unknown, name: string, fix?: string];

export function refuseFeatures(features: readonly Feature[]): void {
  const [, name, fix = "leave that out"] = features.find(([isUsed]) => isUsed) ?? [];
  if (name) throw invalid(`${name} are not supported; ${fix}`);
}

/** The image that a task runs in, if it names one. */
export function readContainer(container: ContainerInfo | undefined): ImageSpec | undefined {
  if (!container) return undefined;
  const { docker, mesos, volumes, hostname } = container;
  const isDocker = container.type === ContainerInfo_Type.DOCKER;
  if (isDocker ? mesos?.image : docker)
    throw invalid(`container.${isDocker ? "mesos.image needs the type MESOS" : "docker needs the type DOCKER"}`);
  refuseFeatures([
    [container.networkInfos.length, "container networks (container.network_infos)"],
    [
      container.linuxInfo || container.rlimitInfo || container.ttyInfo,
      "container settings (container.linux_info, rlimit_info and tty_info)",
    ],
  ]);
  const source = isDocker ? readDocker(docker) : mesos?.image && readImage(mesos.image);
  if (!source) {
    refuseFeatures([
      [volumes.length, "volumes without an image (container.volumes)"],
      [hostname, "host names without an image (container.hostname)"],
    ]);
    return undefined;
  }
  const mounts = volumes.map((volume, index) => readVolume(volume, `container.volumes[${index}]`));
  const image: ImageSpec = {
    ...source,
    mounts: mounts.filter((mount) => !isInEveryImage(mount)),
    ...(hostname && { hostname }),
    usesWorkdir: true,
  };
  const fieldOf = (field: ImageField): string => {
    if (field.kind === "image") return isDocker ? "docker.image" : "mesos.image.docker.name";
    if (!("index" in field)) return field.kind === "mounts" ? "volumes" : "hostname";
    const index = mounts.indexOf(image.mounts[field.index] as ImageMount);
    return `volumes[${index}].${field.kind === "mountSource" ? "host_path" : "container_path"}`;
  };
  for (const { field, message } of imageProblems(image)) throw invalid(`container.${fieldOf(field)} ${message}`);
  return image;
}

type ImageSource = Pick<ImageSpec, "name" | "secret" | "resolvesAgain">;

function readDocker(docker: ContainerInfo_Docker | undefined): ImageSource {
  if (!docker) throw invalid("container.docker is missing");
  const [parameter] = docker.parameters;
  const usePorts = "use the network HOST, and listen on the task's ports";
  refuseFeatures([
    [docker.network !== ContainerInfo_Docker_Network.HOST, "other networks (container.docker.network)", usePorts],
    [docker.portMappings.length, "port mappings (container.docker.port_mappings)", usePorts],
    [docker.privileged, "privileged containers (container.docker.privileged)"],
    [parameter, `Docker's flags (${quote(parameter?.key ?? "")} in container.docker.parameters)`],
    [docker.volumeDriver, "volume drivers (container.docker.volume_driver)"],
  ]);
  return { name: docker.image, ...(docker.forcePullImage && { resolvesAgain: true }) };
}

function readImage({ type, appc, docker, cached }: Image): ImageSource {
  const field = "container.mesos.image";
  const useSecret = "store the login with `creel secret set`, and give its name in docker.config.reference.name";
  const { reference, value } = docker?.config ?? {};
  refuseFeatures([
    [type !== Image_Type.DOCKER || appc, `Appc images (${field})`, "give a DOCKER one"],
    [docker?.credential, `logins in the task itself (${field}.docker.credential)`, useSecret],
    [docker?.config && (value || !reference), `logins in the task itself (${field}.docker.config.value)`, useSecret],
    [reference?.key, `parts of a secret (${field}.docker.config.reference.key)`],
  ]);
  if (!docker) throw invalid(`${field}.docker is missing`);
  const secret = reference && named(`in ${field}.docker.config,`, () => checkedSecretName(reference.name));
  return { name: docker.name, ...(secret && { secret }), ...(!cached && { resolvesAgain: true }) };
}

/** Mesos takes a relative path to be in the sandbox, where the job could swap a link into its place. */
function readVolume({ containerPath, hostPath, mode, image, source }: Volume, field: string): ImageMount {
  const path = hostPath || source?.hostPath?.path;
  if (hostPath && source) throw invalid(`${field} has both host_path and source; give one`);
  refuseFeatures([
    [image, `images as volumes (${field}.image)`],
    [source && !source.hostPath, `volumes other than a HOST_PATH (${field}.source)`],
    [source?.hostPath?.mountPropagation, `propagation modes (${field}.source.host_path.mount_propagation)`],
    [path && !path.startsWith("/"), `volumes from the sandbox (a relative ${field}.host_path)`, "use $MESOS_SANDBOX"],
    [!containerPath.startsWith("/"), `volumes in the sandbox (a relative ${field}.container_path)`, "make it absolute"],
  ]);
  if (!path) throw invalid(`${field}.host_path is missing`);
  return { source: path, target: containerPath, readOnly: mode === Volume_Mode.RO };
}
