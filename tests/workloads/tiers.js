// tiers.js MILLISECONDS waits once, below a function of each tier of V8 and each kind of name, and
// exits at once. If this file changes, save the snapshots again: see src/runtimes/v8/tests.rs.
require('v8').setFlagsFromString('--allow-natives-syntax');

const native = (name) => new Function('f', `return %${name}(f)`);
const cell = new Int32Array(new SharedArrayBuffer(4));

function innermost(milliseconds) {
  if (milliseconds > 0) {
    console.error('ready');
    Atomics.wait(cell, 0, 0, milliseconds);
    process.reallyExit(0);
  }
  return 1;
}

class Shelf {
  größe待つ(milliseconds) {
    return innermost(milliseconds) + 1;
  }
}

const store = {};
store.inferred = function (milliseconds) {
  return [milliseconds].map((each) => new Shelf().größe待つ(each))[0] + 1;
};

function inlinedTwice(milliseconds) {
  return store.inferred(milliseconds) + 1;
}

function inlinedOnce(milliseconds) {
  return inlinedTwice(milliseconds) + 1;
}

function optimised(milliseconds) {
  return inlinedOnce(milliseconds) + 1;
}

function baseline(milliseconds) {
  return optimised(milliseconds) + 1;
}

// V8 keeps the names of so many captured variables in another way.
const variables = Array.from({ length: 80 }, (_, index) => `v${index}`).join();
const crowded = eval(`(function crowded(milliseconds) {
  let ${variables};
  store.capture = () => [${variables}];
  return baseline(milliseconds) + 1;
})`);

function outermost(milliseconds) {
  return crowded(milliseconds) + 1;
}

native('NeverOptimizeFunction')(store.inferred);
[inlinedTwice, inlinedOnce, optimised].forEach(native('PrepareFunctionForOptimization'));
outermost(0);
outermost(0);
native('OptimizeFunctionOnNextCall')(optimised);
outermost(0);
native('CompileBaseline')(baseline);
outermost(Number(process.argv[2]));
