import { deepEqual, equal } from "node:assert/strict";
import { once } from "node:events";
import { connectIoredis, serve } from "./driven.js";

const client = connectIoredis();
client.defineCommand("addTo", { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });

/** @returns {Promise<void>} */
async function publishAndReceive() {
  const subscriber = connectIoredis();
  await subscriber.subscribe("news");
  const received = once(subscriber, "message");
  await client.publish("news", "hello");
  deepEqual(await received, ["news", "hello"]);
  subscriber.disconnect();
}

await serve({
  put: (n) => client.set(`item:${n}`, n, "EX", 3600),
  find: async (n) => equal(await client.get(`item:${n}`), String(n)),
  async send(n) {
    deepEqual(await client.multi().incr("transactions").exec(), [[null, n + 1]]);
    equal(await client.addTo("scripts", 1), n + 1);
    equal(await client.incr("sent"), n + 1);
    await client.rpush("numbers", n);
  },
  receive: async (n) => deepEqual(await client.blpop("numbers", 0), ["numbers", String(n)]),
  settle: async (total) => deepEqual([await client.get("sent"), await client.llen("numbers")], [String(total), 0]),
  async exercise() {
    await client.pipeline().hset("{a}user", { name: "Ada" }).zadd("{a}scores", 1.5, "a").rpush("{a}queue", "job").exec();
    deepEqual({ ...(await client.hgetall("{a}user")) }, { name: "Ada" });
    equal(await client.zscore("{a}scores", "a"), "1.5");
    deepEqual(await client.blpop("{a}queue", 1), ["{a}queue", "job"]);
    deepEqual(await client.multi().set("counter", 1).incr("counter").exec(), [[null, "OK"], [null, 2]]);
    equal(await client.addTo("counter", 5), 7);
    await publishAndReceive();
  },
});
