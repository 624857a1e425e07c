// What the JavaScript programs share: their arguments, and the test's requests.
import { createInterface } from "node:readline";
import { Cluster, Redis } from "ioredis";

/** @type {string} "standalone", "sentinel", "cluster" or "proxy" */
export const way = process.argv[2];

/** @type {{host: string, port: number}[]} */
export const addresses = process.argv.slice(3).map((address) => {
  const [host, port] = address.split(":");
  return { host, port: Number(port) };
});

/**
 * A client without a listener for errors would end the process at a failover.
 * @template {import("node:events").EventEmitter} T
 * @param {T} emitter
 * @returns {T}
 */
export function loggingErrors(emitter) {
  return emitter.on("error", (error) => console.error(String(error)));
}

/**
 * @param {import("ioredis").RedisOptions} options
 * @returns {Redis | Cluster}
 */
export function connectIoredis(options = {}) {
  if (way === "proxy") {
    return loggingErrors(new Redis(process.env.REDIS_URL, options));
  }
  if (way === "cluster") {
    const retries = { maxRedirections: 100, retryDelayOnFailover: 200, retryDelayOnClusterDown: 200 };
    return loggingErrors(new Cluster(addresses, { ...retries, redisOptions: options }));
  }
  const place = way === "sentinel" ? { sentinels: addresses, name: "mymaster", failoverDetector: true } : addresses[0];
  return loggingErrors(new Redis({ ...place, ...options }));
}

/**
 * @param {Record<string, (n: number) => Promise<unknown>>} actions
 * @returns {Promise<never>}
 */
export async function serve(actions) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [verb, n] = line.split(" ");
    try {
      await actions[verb](Number(n));
      console.log("ok");
    } catch (error) {
      console.log(JSON.stringify(error.stack));
    }
  }
  process.exit();
}
