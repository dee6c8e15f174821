// Loaded into each Node process of a check. It makes Jest, Vitest and Mocha report on each test.
'use strict';
const fs = require('fs');
const path = require('path');

const folder = process.env.CORDON_REPORTS;
const given = [...process.argv];

// Gives the tests the environment that they would have had, so that a runner which they start does
// not report. Returns a function that records one result.
function begin(runner) {
  const file = `${folder}/${runner}-${process.pid}.jsonl`;
  const cwd = process.cwd();
  const { appendFileSync } = fs;
  const { stringify } = JSON;
  if (process.env.CORDON_NODE_OPTIONS) process.env.NODE_OPTIONS = process.env.CORDON_NODE_OPTIONS;
  else delete process.env.NODE_OPTIONS;
  delete process.env.CORDON_REPORTS;
  return (status, source, names, message) => {
    const id = [source && path.relative(cwd, source), ...names].filter(Boolean).join(' > ');
    appendFileSync(file, stringify({ status, id, file: source, message }) + '\n');
  };
}

function selectedFiles(runner) {
  const start = `${runner} group `;
  const lines = fs.readFileSync(`${folder}/selection`, 'utf8').split('\n');
  return lines.filter((line) => line.startsWith(start)).map((line) => line.slice(start.length));
}

function jest() {
  const patterns = selectedFiles('jest').map((file) => file.replace(/[^\w/-]/g, '.'));
  process.argv.splice(2, 0, ...patterns);
  process.argv.push('--ci', '--watchAll=false', '--reporters=default');
  process.argv.push(`--reporters=${__dirname}/jest.cjs`);
}

function vitest() {
  const { argv } = process;
  const files = selectedFiles('vitest').map((file) => path.relative(process.cwd(), file));
  if (!argv.includes('run') && !argv.includes('--run')) argv.push('--run');
  if (!argv.some((word) => word.startsWith('--bail'))) argv.push('--bail=0');
  argv.push('--reporter=default', '--reporter=junit');
  argv.push(`--outputFile.junit=${folder}/vitest-${process.pid}.xml`, ...files);
  begin('vitest');
}

function mocha(script) {
  const { Runner, Suite } = require('module').createRequire(script)('mocha');
  const { emit } = Runner.prototype;
  const statuses = { pass: 'passed', fail: 'failed', pending: 'skipped' };
  let outermost, record;
  Suite.prototype.bail = function () {
    return arguments.length ? this : false;
  };
  Runner.prototype.emit = function (event, test, error) {
    if (!outermost) [outermost, record] = [this, begin('mocha')];
    if (this === outermost && statuses[event]) {
      const status = event === 'fail' && test.type === 'hook' ? 'error' : statuses[event];
      const file = test.file || (test.parent && test.parent.file);
      record(status, file, [test.fullTitle()], error && String(error.stack || error));
    }
    return emit.apply(this, arguments);
  };
}

const runners = [
  [/\/(jest(\.js)?|react-scripts\/scripts\/test\.js)$/, jest],
  [/\/vitest(\.mjs)?$/, vitest],
  [/\/(_?mocha(\.js)?|mocha\/lib\/cli\/cli\.js)$/, mocha],
];

// Tests that run in the runner's own process may read its arguments.
const restoreArguments = () => process.argv.splice(0, Infinity, ...given);

module.exports = { begin, restoreArguments, active: Boolean(folder) };

const found = folder && runners.find(([name]) => name.test(process.argv[1] || ''));
if (found && require('worker_threads').isMainThread) {
  try {
    found[1](fs.realpathSync(process.argv[1]));
  } catch {
    // A version that this does not fit runs as it would have, and counts as one test.
  }
}
