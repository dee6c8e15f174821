// A reporter for Jest; see preload.cjs.
'use strict';
const { begin, restoreArguments } = require('./preload.cjs');

module.exports = class {
  constructor() {
    this.record = begin('jest');
    restoreArguments();
  }

  onTestResult(_, { testFilePath, testResults, testExecError, failureMessage }) {
    for (const { status, fullName, failureMessages } of testResults) {
      const ran = status === 'passed' || status === 'failed';
      this.record(ran ? status : 'skipped', testFilePath, [fullName], failureMessages.join('\n'));
    }
    if (testExecError) this.record('error', testFilePath, [], failureMessage);
  }
};
