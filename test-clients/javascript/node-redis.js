import { deepEqual, equal } from "node:assert/strict";
import { createClient, createCluster, createSentinel } from "redis";
import { addresses, loggingErrors, serve, way } from "./driven.js";

const create = {
  proxy: () => createClient({ url: process.env.REDIS_URL }),
  standalone: () => createClient({ socket: addresses[0] }),
  sentinel: () => createSentinel({ name: "mymaster", sentinelRootNodes: addresses }),
  cluster: () =>
    createCluster({ rootNodes: addresses.map((socket) => ({ socket })), topologyRefreshOnReconnectionAttemptStrategy: 500 }),
}[way];

const client = loggingErrors(create());
await client.connect();

/** @returns {Promise<void>} */
async function publishAndReceive() {
  const subscriber = loggingErrors(create());
  await subscriber.connect();
  const received = new Promise((resolve, reject) => {
    subscriber.subscribe("news", resolve).then(() => client.publish("news", "hello")).catch(reject);
  });
  equal(await received, "hello");
  await subscriber.destroy();
}

await serve({
  put: (n) => client.set(`item:${n}`, String(n)),
  find: async (n) => equal(await client.get(`item:${n}`), String(n)),
  async send(n) {
    deepEqual(await client.multi().incr("transactions").exec(), [n + 1]);
    const [sent] = await Promise.all([client.incr("sent"), client.rPush("numbers", String(n))]);
    equal(sent, n + 1);
  },
  receive: async (n) => equal((await client.blPop("numbers", 0)).element, String(n)),
  settle: async (total) => deepEqual([await client.get("sent"), await client.lLen("numbers")], [String(total), 0]),
  async exercise() {
    await Promise.all([
      client.hSet("user", { name: "Ada" }),
      client.zAdd("scores", { score: 1.5, value: "a" }),
      client.rPush("queue", "job"),
    ]);
    deepEqual({ ...(await client.hGetAll("user")) }, { name: "Ada" });
    deepEqual(await client.zRangeWithScores("scores", 0, -1), [{ value: "a", score: 1.5 }]);
    deepEqual(await client.blPop("queue", 1), { key: "queue", element: "job" });
    deepEqual(await client.multi().set("counter", "1").incr("counter").exec(), ["OK", 2]);
    equal(await client.eval("return redis.call('INCRBY', KEYS[1], 5)", { keys: ["counter"] }), 7);
    await publishAndReceive();
  },
});
