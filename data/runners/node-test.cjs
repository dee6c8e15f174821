// A reporter for node:test; see preload.cjs.
'use strict';
const path = require('path');
const { fileURLToPath } = require('url');
const { active, begin } = require('./preload.cjs');

const record = active ? begin('node') : () => {};

module.exports = async function* (events) {
  const names = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    const file = data.file && (data.file.startsWith('file:') ? fileURLToPath(data.file) : data.file);
    if (type === 'test:stderr') printed.set(file, ((printed.get(file) || '') + data.message).slice(-8000));
    if (type === 'test:start') names.splice(data.nesting, Infinity, data.name);
    if (type !== 'test:pass' && type !== 'test:fail') continue;
    const { error, type: kind } = data.details;
    const failed = type === 'test:fail';
    const wholeFile = path.resolve(data.name) === file;
    if (kind === 'suite' && (!failed || error.failureType === 'subtestsFailed')) continue;
    let status = failed ? 'failed' : 'passed';
    if (data.skip !== undefined || data.todo !== undefined) status = 'skipped';
    else if (failed && (wholeFile || kind === 'suite')) status = 'error';
    const cause = error && (error.cause || error);
    const message = wholeFile ? printed.get(file) : cause && String(cause.stack || cause);
    record(status, file, wholeFile ? [] : [...names.slice(0, data.nesting), data.name], message);
  }
};
