import { deepEqual, equal, ok } from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { addresses, connectIoredis, loggingErrors, serve } from "./driven.js";

// The braces keep all of the queue's keys in one slot.
const name = "{jobs}";
const connection = connectIoredis({ maxRetriesPerRequest: null });
const queue = loggingErrors(new Queue(name, { connection }));
const flows = loggingErrors(new FlowProducer({ connection }));
const events = loggingErrors(new QueueEvents(name, { connection }));

/**
 * Adds a job's own number to its children's results. A flaky job fails once, and a counted one notes its run.
 * @param {import("bullmq").Job<{n: number, flaky?: boolean}>} job
 * @returns {Promise<number | {counted: number}>}
 */
async function sum(job) {
  if (job.data.flaky && job.attemptsMade === 0) {
    throw new Error("once more");
  }
  if (job.name === "count") {
    appendFileSync(process.env.RUNS, `${job.data.n}\n`);
    return { counted: job.data.n };
  }
  return Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.n);
}

const completed = [];
events.on("completed", ({ returnvalue }) => returnvalue?.counted !== undefined && completed.push(returnvalue.counted));

const worker = loggingErrors(new Worker(name, sum, { connection, concurrency: 4 }));
await Promise.all([worker.waitUntilReady(), events.waitUntilReady()]);

/**
 * BullMQ asks every node that ioredis remembers, and ioredis forgets a dead one only once it has failed to reach it.
 * @param {number} retries
 * @returns {Promise<object[]>}
 */
async function listWorkers(retries = addresses.length) {
  try {
    return await queue.getWorkers();
  } catch (error) {
    if (retries === 0 || error.message !== "Connection is closed.") {
      throw error;
    }
    return listWorkers(retries - 1);
  }
}

await serve({
  put: (n) => queue.add("item", { n }, { jobId: `item-${n}` }),
  find: async (n) => equal((await queue.getJob(`item-${n}`)).data.n, n),
  send: (n) => queue.add("count", { n }),
  async receive(n) {
    while (!completed.includes(n)) {
      await once(events, "completed");
    }
  },
  async settle(total) {
    equal(completed.length, total);
    deepEqual(await queue.getJobCounts("wait", "active", "failed"), { wait: 0, active: 0, failed: 0 });
  },
  async exercise() {
    const delayed = await queue.add("delayed", { n: 7, flaky: true }, { delay: 50, attempts: 2, priority: 1 });
    equal(await delayed.waitUntilFinished(events), 7);
    const children = [2, 3].map((n) => ({ name: "child", queueName: name, data: { n } }));
    const { job } = await flows.add({ name: "parent", queueName: name, data: { n: 1 }, children });
    equal(await job.waitUntilFinished(events), 6);
    ok((await queue.getCompletedCount()) >= 4);
    ok((await listWorkers()).length > 0);
  },
});
