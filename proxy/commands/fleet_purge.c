#include "proxy/commands/fleet_purge.h"

#include <signal.h>
#include <sodium.h>
#include <uv.h>

#include "proxy/fleet/fleet.h"

static void on_confirmed(void *has_ended, bool is_confirmed)
{
    (void)is_confirmed; /* a proxy that is late finds the purge in the log */
    *(bool *)has_ended = true;
}

bool fleet_purge(const struct cache_config *config, struct selection selection, struct buf *error)
{
    if (selection.glob != NULL && selection.glob[0] == '\0')
        return true; /* it selects nothing, but would be read back as selecting everything */
    signal(SIGPIPE, SIG_IGN);
    log_set_level(LEVEL_ERROR);
    struct key secret; /* the fleet's, only if the shared store is empty */
    randombytes_buf(&secret, sizeof secret);
    struct fleet *fleet = fleet_new(config->shared_url, config->name_space, &secret,
                                    (struct fleet_position){0}, &(struct fleet_hooks){0});
    fleet_publish(fleet, &(struct fleet_event){EVENT_PURGE, .selection = selection});
    while (fleet->state == FLEET_STARTING)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    bool has_ended = !fleet_confirm(fleet, on_confirmed, &has_ended);
    while (!has_ended)
        uv_run(uv_default_loop(), UV_RUN_ONCE);

    bool is_published = fleet->outbox_count == 0;
    if (!is_published)
        buf_printf(error,
                   "purged on this host only, since the shared store at %s cannot be used: %s",
                   fleet->url.shown, fleet->problem);
    fleet_stop(fleet);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    fleet_free(fleet);
    return is_published;
}
