/* What a registry sends, and the names of images. */
#include "fuzz.h"
#include "host/policy/image_key.h"
#include "image/fetch/registry.h"

static void fuzz(const char *bytes, size_t len)
{
    AUTO_FREE char *text = xstrndup(bytes, len);
    AUTO_FREE char *name = NULL;
    AUTO_FREE char *again = NULL;
    free(registry_challenge_parameter(text, "realm"));
    if (policy_spell_image(text, "/", &name, NULL) == 0)
        assert(policy_spell_image(name, "/", &again, NULL) == 0);

    AUTO_JSON *document = NULL;
    AUTO_STRV layers = {0};
    AUTO_STRV env = {0};
    struct descriptor chosen;
    if (json_parse(bytes, len, 0, &document, NULL) < 0)
        return;
    manifest_keep_tag(document, len % 2 ? "a" : NULL, NULL);
    /* A digest becomes a part of a path and of a URL. */
    if (manifest_choose_platform(document, &chosen, NULL) == 0)
        assert(!strpbrk(chosen.digest, "/.?#"));
    manifest_read_config(document, &layers, &env, NULL);
    assert(layers.len <= MANIFEST_MAX_LAYERS);
}
