/* What seccomp adds to Landlock: the calls that are refused, and those that go to the broker. */
#pragma once

#include "init/landlock/call.h"

/* Adds a program that answers every call. */
void rules_compile(int abi, struct buf *program);
/* For a call that this program has handed to init. */
long rules_answer(struct call *call);
