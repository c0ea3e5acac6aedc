// Reads and writes shared keys, also in pipelines and transactions. It prints a line for each request that fails.
const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");

const { HOSTNAME, PAUSE_MS, PREFIX } = process.env;
const redis = new Redis({ host: "redis", maxRetriesPerRequest: 0 });
const report = (error) => console.log(`failed: ${error}`);
const below = (limit) => Math.floor(Math.random() * limit);
const key = () => PREFIX + below(50);
let isStopping = false;
process.on("SIGTERM", () => (isStopping = true));
redis.on("error", report);

function request(value) {
  switch (below(10)) {
    case 0:
      return redis.set(key(), value, "EX", 600);
    case 1:
      return redis.pipeline().set(key(), value).get(key()).get(key()).exec();
    case 2:
      return redis.multi().set(key(), value).get(key()).exec();
    case 3:
      return redis.mget(key(), key(), key());
    default:
      return redis.get(key());
  }
}

async function main() {
  for (let turn = 0; !isStopping; turn++) {
    await request(`${HOSTNAME}-${turn}`).catch(report);
    await sleep(Number(PAUSE_MS));
  }
  redis.disconnect();
}

main();
