/* What counts as a credential, the scrubber, and the index that says what is tracked. */
#include "common/git/index.h"
#include "host/secrets/find.h"
#include "host/secrets/scrub.h"

#include <setjmp.h>

#include <cmocka.h>
#include <string.h>

/* Made up, and joined here so that no scanner takes this file for a leak. */
#define RANDOM "a1B2c3D4e5F6g7H8i9J0k1L2"
#define GITHUB "ghp_" RANDOM
#define BEGIN                                                                                      \
    "-----BEGIN RSA "                                                                              \
    "PRIVATE KEY-----"

static char *token_rule[] = {(char[]){"*token"}};
static const struct policy policy = {.host.secret_names = {token_rule, 1},
                                     .git.drop = {token_rule, 1}};
static struct secret_rules rules;

static const struct {
    const char *name;
    const char *text;
    const char *scrubbed;
} files[] = {
    {"rc", "a = https://u:p@h/x@y b=//u:p@h", "a = https://h/x@y b=//u:p@h"},
    {"rc", "a=https://u:p@ss@h:1\r\nb=git+ssh://git:p@h\n", "a=https://h:1\r\nb=git+ssh://git@h\n"},
    {"rc", "url=https://token:p@tokens.example:80/\n", "url=https://tokens.example:80/\n"},
    {"rc", "# old_TOKEN = x\nkept=1\n//h/:_authToken=x", "kept=1\n"},
    {"rc", "a = { \"token\" = \"x\" }\n[token]\nb = 1\n[c]\ntoken: x\n", "[c]\n"},
    {"rc", "token=[\n\"x\",\n\"]\"]\na=[\n1]\n", "a=[\n1]\n"},
    {"rc", "a:\n  token:\n    x\n\n    y\n  b: 1\ntoken:\n- x\nc: 1\n", "a:\n  b: 1\nc: 1\n"},
    {".yarnrc", "\"//h/:_authToken\" x\nregistry \"https://h\"\n", "registry \"https://h\"\n"},
    {"rc", "password = x\n  y\nb = 1\n", "b = 1\n"},
    {"a.yml", "token: |\r\n  x\r\nmax_token: 8192\r\n", "max_token: 8192\r\n"},
    {"rc", "githubPat=x\ncompat=1\nother=" RANDOM "\njdk=/nix/store/" RANDOM "\n",
     "compat=1\njdk=/nix/store/" RANDOM "\n"},
    {"init.gradle", "a {\n  credentials {\n    password \"hunter22\"\n  }\n}\n",
     "a {\n  credentials {\n  }\n}\n"},
    {"a.xml", "<b>" GITHUB "</b>", "<b>cordon-placeholder</b>"},
    {"rc", "token = [\n \"x\",\n]\na=1\ntoken = '''\nx\n'''\nb=2\n", "a=1\nb=2\n"},
    {"rc", "token=a\\\r\n  b\r\nc=1\r\n", "c=1\r\n"},
    {"a.xml", "<a><token x='1'><b>x</b></token ><token/><c/></a>", "<a><c/></a>"},
    {"a.xml", "<!-- <token>x</token> <token> --><a/>", "<!--  --><a/>"},
    {"a.xml", "<a><token>x", "<a>"},
    {"gitconfig", "[Core]b\r\n c=\"d\"  ", "[Core]b\r\n c=\"d\"  "},
    {"gitconfig", "\xef\xbb\xbf[Diff \"B\\\"\"] Token=x\r\nk = a\\\r\n b\\t\"#\" ;c\r\nbare\r\n",
     "[diff \"B\\\"\"]\n\tk = \"a b\\t#\"\n\tbare\n"},
    {"gitconfig", "[url \"https://u:p@h/\"]\nx=1\n[diff.B]\ny=\n#",
     "[url \"https://h/\"]\n\tx = 1\n[diff \"b\"]\n\ty = \n"},
    {"gitconfig", "[core]\nb=1\nc=\"open\ntoken=x\n", "[core]\n\tb = 1\n"},
    {"gitconfig", "[http]proxy=u:p@h\n[remote \"a\"]url=u:p@h:x\nproxy=x\n[tool]login=x\n", ""},
    {"gitconfig", "[alias]a=!curl -H 'Authorization: Bearer hunter22'\n", ""},
};

static char *scrubbed(const char *name, const char *bytes, size_t len)
{
    struct buf text = {0};
    buf_add(&text, bytes, len);
    assert_int_equal(scrub_settings(&rules, name, NULL, &text, NULL), 0);
    return buf_take(&text);
}

static const struct {
    const char *name;
    const char *text;
    const char *found; /* NULL if nothing is to be */
} texts[] = {
    {"a.md", "Use `" GITHUB "`.", GITHUB},
    {"a.sh", "curl \"${T:-" GITHUB "}\"", GITHUB},
    {"a.py", "hf_hub_download_with_a_very_long_name(npm_config_registry_of_the_day)"},
    {"a.js", "key = \"" BEGIN "\\nMIIE\\n-----END RSA KEY-----\";",
     BEGIN "\\nMIIE\\n-----END RSA KEY-----"},
    {"a.js", "if (pem.startsWith(\"" BEGIN "\"))"},
    {"a.yml", "url: postgres://app:tiger@db/app", "tiger"},
    {"a.yml",
     "a: postgres://app:app@db\nb: https://me@host\nc: https://u:${P}@h\nd: http://h:80/a@b"},
    {"a.yml", "db:\n  password: hunter22 # old", "hunter22"},
    {"a.yml", "secret_key_base: >-\n  correcthorse", "correcthorse"},
    {"a.yml", "password: <%= ENV['P'] %>\ntoken: ${{ secrets.T }}\napi_key: your-key-here"},
    {"a.yml", "api-key:\n  - a=b\n  - c=hunter22\n", "c=hunter22"},
    {"a.yml", "auth:\n  provider: github\ntoken:\nsomething_else\n"},
    {"a.toml", "token=[\n  \"hunter22\"]", "hunter22"},
    {"a.json", "{\"clientSecret\":\"hunter22\"}", "hunter22"},
    {"a.json",
     "{\"js-token\": \"14.0.10\", \"password\": \"Passwort\", \"secret\": \"keeps it safe\"}"},
    {"a.json",
     "{\"bos_token\": \"<|begin|>\", \"bypass\": \"abcdefgh\", \"sort_key\": \"abcdefgh\"}"},
    {"a.xml", "<password>hunter22</password>", "hunter22"},
    {"run", "#!/bin/sh\nexport PGPASSWORD=hunter22\n", "hunter22"},
    {"run", "#!/bin/sh\nTOKEN=$(pass show x)\ntoken=next_word\n"},
    {"test_login.py", "password = \"hunter22\"\ntoken = self.token2_of_the_parser"},
    {"local_settings.py", "PASSWORD = \"hunter22\"", "hunter22"},
    {"wp-config.php", "define('DB_PASSWORD', 'hunter22');", "hunter22"},
    {"config_test.go", "env := \"API_KEY=ollama\"\nToken: \"Bearer some-token\""},
    {"notify.sh", "token=hunter22", "hunter22"},
    {"a.md", "See https://h/a?b=c&token=hunter22&d", "hunter22"},
    {"a.yml", "token: !vault_value\npassword: '!hunter22'", "!hunter22"},
    {"a.ipynb", "[\"api_key = \\\"" RANDOM "\\\"\\n\"]", RANDOM},
    {"a.yaml", "- name: DB_PASSWORD\n  value: hunter22\n", "hunter22"},
    {"a.yaml", "- name: DB_PASSWORD\n  valueFrom: somewhere\n"},
    {"a.config", "<add key=\"Password\" value=\"hunter22\"/>", "hunter22"},
    {"Dockerfile.dev", "ENV STRIPE_SECRET " RANDOM "\n", RANDOM},
    {"a.txt", "machine h login me password hunter22", "hunter22"},
    {"a.txt", "The password prompt shows a token sha256 digest."},
    {"redis.conf", "requirepass hunter22\n", "hunter22"},
    {"a.csv", "url,username,password\r\nh,me,x", "h,me,x"},
    {"a.sh", "curl -u me:hunter22 h; docker run -u 1000:100000 i", "hunter22"},
    {"a.sh", "docker run -u 1000:100000 i"},
    {"a.sh", "curl -u me:hunterTwo h", "hunterTwo"},
    {"copy.txt", "X=" RANDOM "\n", RANDOM},
    {"sums.txt", "SHA=0123456789abcdef0123456789abcdef\n"},
    {"a.go", "apiKey := \"" RANDOM "\"", RANDOM},
    {"a.md", "Run `mysql -uroot -phunter22 db`.", "hunter22"},
    {"a.sh", "/usr/bin/mysqldump \\\n  -p'hunter 22'", "hunter 22"},
    {"a.sh", "sshpass -p hunter22 ssh h", "hunter22"},
    {"a.sh", "mysql -p database1; mkdir -p backup22\nmysql -p\"$PASSWORD\" | find -print0\n"
             "docker run --name mongo -p 27017:27017 i"},
    {"a.yml", "password: 'p@ss w0rd'", "p@ss w0rd"},
    {"a.yml", "password: 'river stone lamp horse'", "river stone lamp horse"},
    {"a.yml", "password: river stone lamp horse\r\n", "river stone lamp horse"},
    {"a.yml", "password: 'Xk9{mQ2vLp8wZ'", "Xk9{mQ2vLp8wZ"},
    {"a.yml", "password: '$Xk9mQ2vLp8wZ'", "$Xk9mQ2vLp8wZ"},
    {"en.yml", "password: 'is too short'\npassword: \"Voer uw wachtwoord\"\npassword: '$DB_PASS1'\n"
               "password: '{dbPassword1}'\npassword: '${dbPassword1}x'"},
    {"a.plist", "<key>API_KEY</key>\n\t<string>hunter22</string>", "hunter22"},
    {"a.plist", "<key>API_KEY</key><string>$(API_KEY)</string>"},
    {"a.yaml", "kind: Pod\n---\ndata:\n  DB: aHVudGVy\nkind: Secret", "aHVudGVy\nkind: Secret"},
    {"a.json", "{\"kind\":\"Secret\",\"stringData\":{\"a\":\"b\"}}", "b\"}}"},
    {"a.yaml", "kind: Secret\nmetadata:\n  name: app\ndata:\n  DB: {{ .Values.db }}\n"
               "---\nkind: ConfigMap\ndata:\n  a: b\n"},
    {"a.json", "{\"d\": \"" RANDOM "\", \"kty\": \"EC\"}", RANDOM},
    {"a.json", "{\"kty\": \"EC\", \"x\": \"" RANDOM "\"}"},
    {"jar", ".h\tTRUE\t/\tFALSE\t0\tsid\thunter22\r\n", "hunter22"},
    {".env.example", "A_PASSWORD=changeme\nTOKEN=\n"},
};

static void test_a_credential_is_found_and_ordinary_text_is_not(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        AUTO_BUF text = {0};
        buf_add_str(&text, texts[i].text);
        struct secret_match match = {0};
        secret_find(&rules, secret_syntax_of(&rules, texts[i].name, &text), &text, &match);
        AUTO_FREE char *found = xstrndup(text.data + match.start, match.end - match.start);
        if (strcmp(found, texts[i].found ?: "") != 0)
            fail_msg("found \"%s\" in: %s", found, texts[i].text);
    }
}

static void test_credentials_go_and_the_rest_stays(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO_FREE char *once = scrubbed(files[i].name, files[i].text, strlen(files[i].text));
        assert_string_equal(once, files[i].scrubbed);
    }
}

static void test_a_second_scrub_finds_nothing_in_any_prefix(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        for (size_t len = 0; len <= strlen(files[i].text); len++) {
            AUTO_FREE char *once = scrubbed(files[i].name, files[i].text, len);
            AUTO_FREE char *twice = scrubbed(files[i].name, once, strlen(once));
            assert_string_equal(once, twice);
        }
    }
}

/* An entry of version 4, which drops `dropped` bytes of the name before it. */
static void add_entry(struct buf *index, char dropped, const char *rest)
{
    buf_add(index, (char[62]){0}, 62);
    buf_add_char(index, dropped);
    buf_add(index, rest, strlen(rest) + 1);
}

static void test_an_index_tracks_what_precedes_its_end(void **state)
{
    (void)state;
    AUTO_BUF whole = {0};
    buf_add(&whole, "DIRC\0\0\0\4\0\0\0\4", 12);
    add_entry(&whole, 0, "a-b");
    add_entry(&whole, 2, "/c");
    size_t folder_end = whole.len;
    add_entry(&whole, 3, "sparse/");
    add_entry(&whole, 8, "too far back");
    for (size_t len = 1; len <= whole.len; len++) {
        AUTO_FREE unsigned char *bytes = memcpy(xmalloc(len), whole.data, len);
        struct git_index index = {bytes, len, 20};
        AUTO_STRV paths = {0};
        git_index_list(&index, &index, &paths);
        assert_int_equal(strv_contains(&paths, "a/c"), len >= folder_end);
        assert_true(paths.len <= 2);
        assert_null(git_index_shared_name(&index));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_credential_is_found_and_ordinary_text_is_not),
        cmocka_unit_test(test_credentials_go_and_the_rest_stays),
        cmocka_unit_test(test_a_second_scrub_finds_nothing_in_any_prefix),
        cmocka_unit_test(test_an_index_tracks_what_precedes_its_end),
    };
    if (secret_rules_read(&policy, ".source/data/secrets.json", &rules, NULL) < 0)
        return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    secret_rules_free(&rules);
    return failed;
}
