#include "proxy/upstream/http/cookie_jar.h"

#include "base/alloc.h"

struct cookie_jar {
    CURLSH *share;
    size_t references;
};

struct cookie_jar *cookie_jar_new(void)
{
    struct cookie_jar *jar = xmalloc(sizeof *jar);
    *jar = (struct cookie_jar){curl_share_init(), 1};
    curl_share_setopt(jar->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE);
    return jar;
}

struct cookie_jar *cookie_jar_ref(struct cookie_jar *jar)
{
    if (jar != NULL)
        jar->references++;
    return jar;
}

void cookie_jar_unref(struct cookie_jar *jar)
{
    if (jar == NULL || --jar->references > 0)
        return;
    curl_share_cleanup(jar->share);
    free(jar);
}

void cookie_jar_attach(const struct cookie_jar *jar, CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SHARE, jar->share);
    curl_easy_setopt(easy, CURLOPT_COOKIEFILE, ""); /* turns cookies on, and reads no file */
}
