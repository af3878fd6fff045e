import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";

const connectMs = 5000;

/** A client with the SDK's usual settings. A request is given up after `silenceMs` without a byte either way. */
export async function connectToS3(silenceMs = 10_000): Promise<S3Client> {
  // The SDK would print a notice about its own later releases.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const usual = new S3Client().config;
  const endpoint = usual.ignoreConfiguredEndpointUrls ? undefined : await usual.serviceConfiguredEndpoint?.();
  if (endpoint && !isPlainUrl(endpoint))
    throw new Error("AWS_ENDPOINT_URL must be like https://s3.example:9000, with no user or password");
  // By default fifty slow downloads would hold up every other request.
  const agent = { maxSockets: Number.POSITIVE_INFINITY };
  const settings: S3ClientConfig = {
    // Other makers' servers have no use for a region, but a signature needs one.
    region: await usual.region().catch(() => "us-east-1"),
    followRegionRedirects: true,
    // Few of them have a host name for each bucket.
    forcePathStyle: Boolean(endpoint),
    // Many refuse the newer checksum headers. The signature covers each body's SHA-256 anyway.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    // Waiting for "100 Continue" costs each part a connection of its own.
    expectContinueHeader: false,
    requestHandler: { connectionTimeout: connectMs, socketTimeout: silenceMs, httpAgent: agent, httpsAgent: agent },
  };
  return new S3Client(settings);
}

function isPlainUrl(text: string): boolean {
  return /^https?:\/\/[^@]+$/i.test(text) && URL.canParse(text);
}
