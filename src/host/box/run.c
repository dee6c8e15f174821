#include "host/box/run.h"

#include "common/base/fd.h"
#include "common/base/text.h"
#include "host/box/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { RECORD_MAX = 64 << 20 };

static char *get_text(const cJSON *object, const char *key)
{
    const char *text = json_get_string(object, key);
    return text ? text_unescape_path(text) : NULL;
}

static void parse_volume(const cJSON *item, struct box_run_volume *volume)
{
    const char *inode = json_get_string(item, "inode");
    *volume = (struct box_run_volume){
        .key = xstrdup(item->string),
        .source = get_text(item, "source"),
        .source_inode = inode ? strtoull(inode, NULL, 10) : 0,
        .records_bases = json_get_bool(item, "bases", false),
        .root_mode = (mode_t)json_get_int(item, "mode", 0700),
    };
    const cJSON *hidden = NULL;
    cJSON_ArrayForEach(hidden, json_get(item, "hidden"))
        if (cJSON_IsString(hidden))
            strv_add_owned(&volume->hidden, text_unescape_path(hidden->valuestring));
}

int box_run_read(const struct box *box, struct box_run *out, struct error *err)
{
    AUTO_BUF text = {0};
    AUTO_JSON *record = NULL;
    if (lseek(box->lock_fd, 0, SEEK_SET) < 0 || fd_read_all(box->lock_fd, &text, RECORD_MAX) < 0)
        return error_sys(err, "cannot read %s/lock", box->folder);
    if (json_parse(buf_str(&text), strcspn(buf_str(&text), "\n"), 0, &record, NULL) < 0)
        return 0;
    const char *upper = json_get_string(record, "top");
    const char *started = json_get_string(record, "started");
    const cJSON *volumes = json_get(record, "volumes");
    if (!upper || !box->state.upper || !streq(upper, box->state.upper) || !started ||
        !cJSON_IsObject(volumes))
        return 0;
    *out = (struct box_run){
        .pid = (pid_t)json_get_int(record, "pid", 0),
        .is_shared = json_get_bool(record, "shared", false),
        .upper = xstrdup(upper),
        .started_ns = strtoll(started, NULL, 10),
        .cgroup = get_text(record, "cgroup"),
        .kind = get_text(record, "kind"),
        .label = get_text(record, "label"),
        .group = get_text(record, "group"),
    };
    const cJSON *volume = NULL;
    cJSON_ArrayForEach(volume, volumes)
        parse_volume(volume, PUSH(out->volumes, out->volume_count));
    out->listing = box_listing_recover(box->workspace.git_dir, box->fd, out->started_ns);
    return 1;
}

int box_run_write(const struct box *box, const struct box_run *run, struct error *err)
{
    AUTO_JSON *record = cJSON_CreateObject();
    AUTO_FREE char *started = xasprintf("%" PRId64, run->started_ns);
    json_add_int(record, "pid", run->pid);
    json_add_bool(record, "shared", run->is_shared);
    json_add_string(record, "top", run->upper);
    json_add_string(record, "started", started);
    json_add_path(record, "cgroup", run->cgroup);
    json_add_path(record, "kind", run->kind);
    json_add_path(record, "label", run->label);
    json_add_path(record, "group", run->group);
    cJSON *volumes = json_add(record, "volumes", cJSON_CreateObject());
    for (size_t i = 0; i < run->volume_count; i++) {
        const struct box_run_volume *volume = &run->volumes[i];
        cJSON *item = json_add(volumes, volume->key, cJSON_CreateObject());
        json_add_path(item, "source", volume->source);
        AUTO_FREE char *inode = xasprintf("%" PRIu64, volume->source_inode);
        json_add_string(item, "inode", inode);
        json_add_bool(item, "bases", volume->records_bases);
        json_add_int(item, "mode", volume->root_mode);
        cJSON *hidden = json_add(item, "hidden", cJSON_CreateArray());
        for (size_t j = 0; j < volume->hidden.len; j++)
            json_add_path(hidden, NULL, volume->hidden.items[j]);
    }
    /* Only the first line counts. The file is never truncated: ext4 would flush it on close. */
    if (lseek(box->lock_fd, 0, SEEK_SET) < 0 || json_write_line(box->lock_fd, record) < 0)
        return error_sys(err, "cannot write to %s/lock", box->folder);
    return 0;
}

void box_run_clear(const struct box *box)
{
    /* If this fails, the next command finds the upper layer empty and tries again. */
    if (lseek(box->lock_fd, 0, SEEK_SET) == 0)
        fd_write_all(box->lock_fd, "\n", 1);
}

void box_run_free(struct box_run *run)
{
    for (size_t i = 0; i < run->volume_count; i++) {
        free(run->volumes[i].key);
        free(run->volumes[i].source);
        strv_free(&run->volumes[i].hidden);
    }
    box_listing_free(run->listing);
    free(run->volumes);
    free(run->upper);
    free(run->cgroup);
    free(run->kind);
    free(run->label);
    free(run->group);
    *run = (struct box_run){0};
}
