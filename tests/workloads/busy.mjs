// busy.mjs SCENARIO SECONDS computes, in an ES module.
//
// split   parse does three times the work of render. Both are called through new closures, among
//         so much garbage that the collector moves those all the time.
// regexp  validate backtracks.
// worker  Runs the scenario that follows SECONDS in a worker thread.
// orders  decodeOrder replaces parts of a large heap.
// gc      The same, once a line is read. The pauses are printed as JSON at the end.
import { readSync } from 'node:fs';
import { GCProfiler } from 'node:v8';
import { Worker, isMainThread } from 'node:worker_threads';

const scenario = process.argv[2];
const seconds = Number(process.argv[3]);
let kept;

function work(rounds) {
  for (let round = 0; round < rounds; round++) {
    kept = { round, text: `round ${round}`, again: () => round };
  }
}

function parse() {
  work(30_000);
}

function render() {
  work(10_000);
}

function turn() {
  const parseStep = () => parse();
  const renderStep = () => render();
  [parseStep, renderStep].forEach((step) => step());
}

function validate() {
  kept = /^(a+)+$/.test(`${'a'.repeat(18)}!`);
}

const orders = new Array(2000);
let nextOrder = 0;

function decodeOrder() {
  let lines = null;
  for (let index = 0; index < 1000; index++) {
    lines = { index, next: lines };
  }
  orders[nextOrder++ % orders.length] = lines;
}

function repeat(step) {
  console.error('ready');
  const end = Date.now() + 1000 * seconds;
  while (Date.now() < end) {
    step();
  }
}

function collect() {
  console.error('held');
  readSync(0, Buffer.alloc(1));
  const profiler = new GCProfiler();
  profiler.start();
  repeat(decodeOrder);
  const pauses = profiler.stop().statistics.filter(({ gcType }) => /Scavenge|Compact/.test(gcType));
  const total = pauses.reduce((sum, { cost }) => sum + 1000 * cost, 0);
  console.log(JSON.stringify({ count: pauses.length, total_ns: Math.round(total) }));
}

if (scenario === 'worker' && isMainThread) {
  new Worker(new URL(import.meta.url), { argv: [process.argv[4], seconds] });
} else if (scenario === 'gc') {
  collect();
} else {
  repeat({ split: turn, regexp: validate, orders: decodeOrder }[scenario]);
}
