/*
 * A Pratt parser. After an error the lexer gives only TOKEN_END, so parsing winds down by itself,
 * and every function still returns a node.
 */
#include "query/functions.h"
#include "query/query.h"

/* How tightly an operator binds. All above POWER_FLATTEN continue a projection. */
enum power {
    POWER_NONE,
    POWER_PIPE,
    POWER_TERNARY,
    POWER_OR,
    POWER_AND,
    POWER_COMPARISON,
    POWER_SUM,
    POWER_PRODUCT,
    POWER_FLATTEN,
    POWER_WILDCARD,
    POWER_FILTER,
    POWER_DOT,
    POWER_BRACKET,
};

static const struct {
    enum power power;
    enum node_kind kind; /* if it is a plain binary operator */
} operators[TOKEN_KINDS] = {
    [TOKEN_PIPE] = {POWER_PIPE, NODE_PIPE},
    [TOKEN_QUESTION] = {POWER_TERNARY},
    [TOKEN_OR] = {POWER_OR, NODE_OR},
    [TOKEN_AND] = {POWER_AND, NODE_AND},
    [TOKEN_EQUAL] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_NOT_EQUAL] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_LESS] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_LESS_EQUAL] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_GREATER] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_GREATER_EQUAL] = {POWER_COMPARISON, NODE_COMPARISON},
    [TOKEN_PLUS] = {POWER_SUM, NODE_ARITHMETIC},
    [TOKEN_MINUS] = {POWER_SUM, NODE_ARITHMETIC},
    [TOKEN_STAR] = {POWER_PRODUCT, NODE_ARITHMETIC},
    [TOKEN_TIMES] = {POWER_PRODUCT, NODE_ARITHMETIC},
    [TOKEN_DIVIDE] = {POWER_PRODUCT, NODE_ARITHMETIC},
    [TOKEN_FLOOR_DIVIDE] = {POWER_PRODUCT, NODE_ARITHMETIC},
    [TOKEN_MODULO] = {POWER_PRODUCT, NODE_ARITHMETIC},
    [TOKEN_FLATTEN] = {POWER_FLATTEN},
    [TOKEN_FILTER] = {POWER_FILTER},
    [TOKEN_DOT] = {POWER_DOT},
    [TOKEN_OPEN_BRACKET] = {POWER_BRACKET},
};

struct scope {
    const struct node *bindings;
    const struct scope *outer;
};

struct parser {
    struct token_stream in;
    struct query *tree;
    struct query_error *error;
    const struct scope *scope;
    size_t depth;
};

static struct node *parse_expression(struct parser *p, enum power power);

static struct node *node_new(struct parser *p, enum node_kind kind, struct token token)
{
    struct node *node = xmalloc(sizeof *node);
    *node = (struct node){
        .kind = kind, .token = token, .id = p->tree->count++, .older = p->tree->newest};
    return p->tree->newest = node;
}

/* A node with the text of the next token, which it takes. */
static struct node *node_with_text(struct parser *p, enum node_kind kind)
{
    struct node *node = node_new(p, kind, p->in.token);
    lexer_decode(&node->token, &node->text, p->error);
    buf_string(&node->text);
    tokens_take(&p->in);
    return node;
}

static void check_depth(struct parser *p, size_t depth, size_t position)
{
    if (depth > QUERY_DEPTH_MAX)
        query_error_set(p->error, QUERY_LIMIT, position, "the query is nested deeper than %d",
                        QUERY_DEPTH_MAX);
}

static struct node *parse_list(struct parser *p, struct node *(*parse_item)(struct parser *))
{
    struct node *first = parse_item(p);
    for (struct node *last = first; tokens_accept(&p->in, TOKEN_COMMA); last = last->next)
        last->next = parse_item(p);
    return first;
}

static struct node *parse_element(struct parser *p)
{
    return parse_expression(p, POWER_NONE);
}

static struct node *parse_multiselect_list(struct parser *p, struct token bracket)
{
    struct node *node = node_new(p, NODE_LIST, bracket);
    node->list = parse_list(p, parse_element);
    tokens_expect(&p->in, TOKEN_CLOSE_BRACKET, "\",\" or \"]\"");
    return node;
}

static struct node *parse_member(struct parser *p)
{
    if (p->in.token.kind != TOKEN_NAME && p->in.token.kind != TOKEN_QUOTED_NAME)
        tokens_refuse(&p->in, "a name");
    struct node *node = node_with_text(p, NODE_MEMBER);
    tokens_expect(&p->in, TOKEN_COLON, "\":\", as in {name: name}");
    node->left = parse_element(p);
    return node;
}

static struct node *parse_multiselect_hash(struct parser *p)
{
    struct node *node = node_new(p, NODE_HASH, tokens_take(&p->in));
    node->list = parse_list(p, parse_member);
    tokens_expect(&p->in, TOKEN_CLOSE_BRACE, "\",\" or \"}\"");
    /* Of members with one name, the first gives the place and the last gives the value. */
    for (struct node *first = node->list; first != NULL; first = first->next) {
        for (struct node **link = &first->next; *link != NULL;) {
            if (span_equal(buf_span(&first->text), buf_span(&(*link)->text))) {
                first->left = (*link)->left;
                *link = (*link)->next;
            } else {
                link = &(*link)->next;
            }
        }
    }
    return node;
}

static struct node *parse_after_dot(struct parser *p, enum power power)
{
    enum token_kind next = p->in.token.kind;
    if (next == TOKEN_OPEN_BRACKET)
        return parse_multiselect_list(p, tokens_take(&p->in));
    if (next == TOKEN_OPEN_BRACE)
        return parse_multiselect_hash(p);
    if (next != TOKEN_NAME && next != TOKEN_QUOTED_NAME && next != TOKEN_STAR)
        tokens_refuse(&p->in, "a name, \"*\", \"[\" or \"{\" after the dot");
    return parse_expression(p, power);
}

/* Parses what a projection does with each element. */
static struct node *project(struct parser *p, struct node *node, struct node *left,
                            enum power power)
{
    node->left = left;
    if (operators[p->in.token.kind].power <= POWER_FLATTEN)
        node->right = node_new(p, NODE_CURRENT, node->token);
    else if (tokens_accept(&p->in, TOKEN_DOT))
        node->right = parse_after_dot(p, power);
    else
        node->right = parse_expression(p, power);
    return node;
}

/* [1], [1:2] or [*], after the opening bracket. */
static struct node *parse_subscript(struct parser *p, struct node *left, struct token bracket)
{
    if (tokens_accept(&p->in, TOKEN_STAR)) {
        tokens_expect(&p->in, TOKEN_CLOSE_BRACKET, "\"]\"");
        return project(p, node_new(p, NODE_PROJECTION, bracket), left, POWER_WILDCARD);
    }
    if (p->in.token.kind != TOKEN_NUMBER && p->in.token.kind != TOKEN_COLON)
        tokens_refuse(&p->in, "an index, a slice or \"*\" (a filter begins with \"[?\")");
    struct node *node = node_new(p, NODE_SLICE, bracket);
    size_t parts = tokens_take_slice(&p->in, node->numbers);
    if (node->numbers[SLICE_STEP] == 0)
        query_error_set(p->error, QUERY_INVALID_VALUE, bracket.position,
                        "the step of a slice cannot be 0");
    if (parts > 1)
        return project(p, node, left, POWER_WILDCARD);
    node->kind = NODE_INDEX;
    struct node *both = node_new(p, NODE_SUBEXPRESSION, bracket);
    both->left = left;
    both->right = node;
    return both;
}

static struct node *parse_argument(struct parser *p)
{
    if (p->in.token.kind != TOKEN_AMPERSAND)
        return parse_element(p);
    struct node *node = node_new(p, NODE_REFERENCE, tokens_take(&p->in));
    node->left = parse_element(p);
    return node;
}

static struct node *parse_call(struct parser *p)
{
    struct node *node = node_new(p, NODE_CALL, tokens_take(&p->in));
    tokens_take(&p->in);
    if (p->in.token.kind != TOKEN_CLOSE_PAREN)
        node->list = parse_list(p, parse_argument);
    tokens_expect(&p->in, TOKEN_CLOSE_PAREN, "\",\" or \")\"");
    functions_resolve(node, p->error);
    return node;
}

static struct node *parse_binding(struct parser *p)
{
    if (p->in.token.kind != TOKEN_VARIABLE)
        tokens_refuse(&p->in, "a $variable");
    struct node *node = node_new(p, NODE_BINDING, tokens_take(&p->in));
    tokens_expect(&p->in, TOKEN_ASSIGN, "\"=\"");
    node->left = parse_element(p);
    return node;
}

static struct node *parse_let(struct parser *p)
{
    struct node *node = node_new(p, NODE_LET, tokens_take(&p->in));
    node->list = parse_list(p, parse_binding);
    if (!span_is(p->in.token.text, "in"))
        tokens_refuse(&p->in, "\",\" or \"in\"");
    tokens_take(&p->in);
    struct scope scope = {node->list, p->scope};
    p->scope = &scope;
    node->right = parse_element(p);
    p->scope = scope.outer;
    return node;
}

static struct node *parse_variable(struct parser *p)
{
    struct node *node = node_new(p, NODE_VARIABLE, tokens_take(&p->in));
    for (const struct scope *s = p->scope; s != NULL && node->binding == NULL; s = s->outer)
        for (const struct node *binding = s->bindings; binding != NULL; binding = binding->next)
            if (span_equal(binding->token.text, node->token.text))
                node->binding = binding;
    if (node->binding == NULL)
        query_error_set(p->error, QUERY_UNDEFINED_VARIABLE, node->token.position,
                        "no enclosing let defines %.*s", SPAN_ARG(node->token.text));
    return node;
}

static struct node *parse_name(struct parser *p)
{
    enum token_kind next = tokens_peek(&p->in, 1);
    if (next == TOKEN_VARIABLE && span_is(p->in.token.text, "let"))
        return parse_let(p);
    return next == TOKEN_OPEN_PAREN ? parse_call(p) : node_with_text(p, NODE_FIELD);
}

static struct node *parse_unary(struct parser *p, enum node_kind kind)
{
    struct node *node = node_new(p, kind, tokens_take(&p->in));
    node->left = parse_expression(p, POWER_PRODUCT);
    return node;
}

static struct node *parse_parenthesized(struct parser *p)
{
    tokens_take(&p->in);
    struct node *node = parse_element(p);
    tokens_expect(&p->in, TOKEN_CLOSE_PAREN, "\")\"");
    return node;
}

static struct node *parse_infix(struct parser *p, struct node *left)
{
    struct token token = tokens_take(&p->in);
    if (token.kind == TOKEN_OPEN_BRACKET)
        return parse_subscript(p, left, token);
    if (token.kind == TOKEN_FLATTEN)
        return project(p, node_new(p, NODE_FLATTEN, token), left, POWER_FLATTEN);
    if (token.kind == TOKEN_DOT && p->in.token.kind == TOKEN_STAR)
        return project(p, node_new(p, NODE_VALUES, tokens_take(&p->in)), left, POWER_WILDCARD);

    struct node *node = node_new(p, operators[token.kind].kind, token);
    node->left = left;
    if (token.kind == TOKEN_FILTER) {
        node->kind = NODE_PROJECTION;
        node->condition = parse_element(p);
        tokens_expect(&p->in, TOKEN_CLOSE_BRACKET, "\"]\"");
        project(p, node, left, POWER_FILTER);
    } else if (token.kind == TOKEN_DOT) {
        node->kind = NODE_SUBEXPRESSION;
        node->right = parse_after_dot(p, POWER_DOT);
    } else if (token.kind == TOKEN_QUESTION) {
        node->kind = NODE_TERNARY;
        node->condition = left;
        node->left = parse_element(p);
        tokens_expect(&p->in, TOKEN_COLON, "\":\"");
        node->right = parse_expression(p, POWER_PIPE);
    } else {
        node->right = parse_expression(p, operators[token.kind].power);
    }
    return node;
}

static struct node *parse_prefix(struct parser *p)
{
    struct token token = p->in.token;
    switch (token.kind) {
    case TOKEN_NAME:
        return parse_name(p);
    case TOKEN_QUOTED_NAME:
        return node_with_text(p, NODE_FIELD);
    case TOKEN_RAW_STRING:
    case TOKEN_LITERAL:
        return node_with_text(p, NODE_LITERAL);
    case TOKEN_VARIABLE:
        return parse_variable(p);
    case TOKEN_CURRENT:
    case TOKEN_ROOT:
        return node_new(p, token.kind == TOKEN_ROOT ? NODE_ROOT : NODE_CURRENT,
                        tokens_take(&p->in));
    case TOKEN_NOT:
    case TOKEN_PLUS:
    case TOKEN_MINUS:
        return parse_unary(p, token.kind == TOKEN_NOT ? NODE_NOT : NODE_SIGN);
    case TOKEN_OPEN_PAREN:
        return parse_parenthesized(p);
    case TOKEN_OPEN_BRACE:
        return parse_multiselect_hash(p);
    case TOKEN_STAR:
        return project(p, node_new(p, NODE_VALUES, tokens_take(&p->in)),
                       node_new(p, NODE_CURRENT, token), POWER_WILDCARD);
    case TOKEN_OPEN_BRACKET:
        if (!tokens_at_subscript(&p->in))
            return parse_multiselect_list(p, tokens_take(&p->in));
        /* fall through */
    case TOKEN_FLATTEN:
    case TOKEN_FILTER:
        return parse_infix(p, node_new(p, NODE_CURRENT, token));
    default:
        tokens_refuse(&p->in, "an expression");
        return node_new(p, NODE_CURRENT, token);
    }
}

static struct node *parse_expression(struct parser *p, enum power power)
{
    check_depth(p, ++p->depth, p->in.token.position);
    if (p->error->kind != QUERY_OK)
        p->in.token.kind = TOKEN_END;
    struct node *left = parse_prefix(p);
    /* Each operator of a chain such as a.b.c adds a level to the tree, as nesting does. */
    for (size_t links = 1; operators[p->in.token.kind].power > power; links++) {
        check_depth(p, p->depth + links, p->in.token.position);
        left = parse_infix(p, left);
    }
    p->depth--;
    return left;
}

/* As if the query stood in a `let` that binds each member of the object to its value. */
static struct node *parse_with_variables(struct parser *p, struct span variables)
{
    struct node *let = node_new(p, NODE_LET, p->in.token);
    for (struct js_walk w = js_members(variables); js_next(&w);) {
        struct node *binding = node_new(p, NODE_BINDING, p->in.token);
        buf_add_char(&binding->text, '$');
        js_unquote(&binding->text, w.name);
        binding->token.text = buf_span(&binding->text);
        binding->left = node_new(p, NODE_LITERAL, (struct token){.kind = TOKEN_LITERAL});
        buf_add(&binding->left->text, w.value);
        binding->next = let->list;
        let->list = binding;
    }
    struct scope scope = {let->list};
    p->scope = &scope;
    let->right = parse_element(p);
    p->scope = NULL;
    return let;
}

struct query *query_new(struct span text, struct query_error *error)
{
    return query_new_with(text, SPAN_NONE, error);
}

struct query *query_new_with(struct span text, struct span variables, struct query_error *error)
{
    *error = (struct query_error){0};
    if (text.n > QUERY_LENGTH_MAX) {
        query_error_set(error, QUERY_LIMIT, 1, "the query is longer than %d bytes",
                        QUERY_LENGTH_MAX);
        return NULL;
    }
    struct query *query = xcalloc(1, sizeof *query);
    query->source = span_dup(text);
    struct parser p = {.tree = query, .error = error};
    tokens_start(&p.in, (struct span){query->source, text.n}, error);
    query->root = variables.n > 0 ? parse_with_variables(&p, variables) : parse_element(&p);
    tokens_expect(&p.in, TOKEN_END, "an operator or the end of the query");
    if (error->kind == QUERY_OK)
        return query;
    query_free(query);
    return NULL;
}

void query_free(struct query *query)
{
    if (query == NULL)
        return;
    for (struct node *node = query->newest, *older; node != NULL; node = older) {
        older = node->older;
        buf_free(&node->text);
        free(node);
    }
    free(query->source);
    free(query);
}

bool query_check(struct span text, struct buf *why)
{
    struct query_error error;
    query_free(query_new(text, &error));
    if (error.kind != QUERY_OK && why != NULL)
        query_error_describe(why, &error);
    return error.kind == QUERY_OK;
}
