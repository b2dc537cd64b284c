#include "normalize/view/view.h"

#include "normalize/view/envelope.h"

enum view_status view_render(struct view *out, const struct answer *answer,
                             const struct view_options *options)
{
    struct envelope e = {
        .options = options,
        .code = answer->code,
        .format = answer->format,
        .result_size = answer->payload.n,
        .parts = {answer->payload, answer->upstream, answer->text,
                  options->with_blocks ? answer->blocks : SPAN_NONE},
    };
    *out = (struct view){0};
    envelope_write_json(out, &e);
    return VIEW_OK;
}

enum view_status view_render_run(struct view *out, const struct answer *answer, struct span place,
                                 const struct view_options *options)
{
    (void)answer, (void)place, (void)options;
    *out = (struct view){0};
    return VIEW_BAD_PLACE;
}
