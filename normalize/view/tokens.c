/* Model names, and the choice between an exact count and an estimate. */
#include "normalize/view/tokens.h"

#include "json/json.h"

/* The first match wins, so a name comes before any name that is a prefix of it. */
static const struct {
    const char *name;
    enum model model;
} names[] = {
    {"claude", MODEL_CLAUDE},   {"gpt-3.5", MODEL_GPT_35},    {"gpt-35", MODEL_GPT_35},
    {"gpt-4o", MODEL_GPT_4O},   {"chatgpt-4o", MODEL_GPT_4O}, {"gpt-4.1", MODEL_GPT_4O},
    {"gpt-4.5", MODEL_GPT_4O},  {"gpt-5", MODEL_GPT_4O},      {"o1", MODEL_GPT_4O},
    {"o3", MODEL_GPT_4O},       {"o4", MODEL_GPT_4O},         {"gpt-4", MODEL_GPT_4},
    {"mistral", MODEL_MISTRAL}, {"mixtral", MODEL_MISTRAL},   {"llama", MODEL_LLAMA},
    {"gemini", MODEL_GEMINI},
};

/* A version or date may follow the family's name: llama3, claude-3-opus, but not gpt-40. */
static bool is_of_family(struct span name, const char *family)
{
    size_t n = strlen(family);
    if (!span_starts_nocase(name, family))
        return false;
    if (name.n == n || (is_digit(name.p[n]) && !is_digit(family[n - 1])))
        return true;
    return name.p[n] != '\0' && strchr("-.:@_", name.p[n]) != NULL;
}

bool model_find(struct span name, enum model *model, struct buf *why)
{
    for (size_t i = 0; i < COUNT(names); i++) {
        if (is_of_family(name, names[i].name)) {
            *model = names[i].model;
            return true;
        }
    }
    js_quote(why, (struct span){name.p, name.n < 64 ? name.n : 64});
    buf_add_string(why, " is not a known model type "
                        "(try claude, gpt-3.5, gpt-4, gpt-4o, mistral, llama or gemini)");
    return false;
}

static const struct vocabulary *vocabulary_of(const struct counter *counter)
{
    if (counter->model == MODEL_GPT_35 || counter->model == MODEL_GPT_4)
        return counter->vocabularies[ENCODING_CL100K];
    return counter->model == MODEL_GPT_4O ? counter->vocabularies[ENCODING_O200K] : NULL;
}

uint64_t tokens_weight(const struct counter *counter, struct span text)
{
    if (text.n == 0)
        return 0;
    const struct vocabulary *vocabulary = vocabulary_of(counter);
    if (vocabulary != NULL)
        return (uint64_t)vocabulary_count(vocabulary, text) * TOKEN_WEIGHT;
    return tokens_estimate_weight(counter->model, text);
}

size_t tokens_count(const struct counter *counter, struct span text)
{
    return weight_in_tokens(tokens_weight(counter, text));
}
