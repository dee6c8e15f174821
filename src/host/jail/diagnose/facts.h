/* What a diagnosis needs to know about the machine, apart from the reasoning that uses it. */
#pragma once

#include "host/jail/diagnose/diagnose.h"

#define DIAGNOSE_LOCAL_DISK "set CORDON_STATE_DIR to a folder on a local disk (ext4, XFS or Btrfs)"

struct diagnose_filesystem {
    unsigned long magic;
    const char *name;
    const char *flaw; /* why it cannot hold layers, or NULL if none is known */
    const char *fix;
    unsigned mended_in; /* the first kernel without the flaw */
    bool varies;        /* it depends on the driver, so only a trial can tell */
};

/* NULL if the folder is missing or the kind is not known. */
const struct diagnose_filesystem *diagnose_filesystem_of(const char *folder);

struct diagnose_facts {
    const char *zero_quota;    /* a sysctl below "user" that is 0, or NULL */
    const char *filtered_call; /* a call of this step that an outer seccomp filter refuses */
    char *apparmor_profile;    /* one that confines cordon, or NULL */
    char *masked_proc;         /* a mount that covers part of /proc, or NULL */
    const struct diagnose_filesystem *store;
    unsigned kernel;
    bool store_has_casefold;
    bool has_user_namespaces;
    bool userns_clone_off;
    bool apparmor_restricts;
    bool selinux_enforces;
    bool selinux_confines;
    bool in_wsl;
    bool in_container;
    bool in_jail;
    bool in_chroot;
    bool on_initramfs;
};

#define AUTO_DIAGNOSE_FACTS CLEANUP(diagnose_facts_free) struct diagnose_facts

bool diagnose_in_jail(void);
void diagnose_gather(enum diagnose_step step, const char *store, struct diagnose_facts *out);
void diagnose_facts_free(struct diagnose_facts *facts);

/* diagnose_failure() on given facts. Returns whether a cause was found. */
bool diagnose_with_facts(enum diagnose_step step, const char *store,
                         const struct diagnose_facts *facts, struct error *err);
