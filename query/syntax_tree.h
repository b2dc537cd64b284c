/* A parsed query. Private to this folder. */
#pragma once

#include "query/lexer.h"
#include "query/query_value.h"

/* Comments name the operands: `left`, `right`, `condition`, and `list`, linked by `next`. */
enum node_kind {
    NODE_CURRENT,
    NODE_ROOT,
    NODE_LITERAL,
    NODE_FIELD,
    NODE_INDEX,
    NODE_VARIABLE,      /* its value is that of `binding` */
    NODE_BINDING,       /* $name = left */
    NODE_LET,           /* let list in right */
    NODE_SUBEXPRESSION, /* left.right */
    NODE_PIPE,
    NODE_OR,
    NODE_AND,
    NODE_NOT,        /* !left */
    NODE_SIGN,       /* -left, +left */
    NODE_COMPARISON, /* left < right */
    NODE_ARITHMETIC,
    NODE_TERNARY,    /* condition ? left : right */
    NODE_PROJECTION, /* left[*] right, left[?condition] right */
    NODE_VALUES,     /* left.* right */
    NODE_FLATTEN,    /* left[] right */
    NODE_SLICE,      /* left[start:stop:step] right */
    NODE_LIST,       /* [list] */
    NODE_HASH,       /* {list}, where each is a NODE_MEMBER */
    NODE_MEMBER,     /* name: left */
    NODE_CALL,       /* function(list) */
    NODE_REFERENCE,  /* &left */
};

struct node {
    enum node_kind kind;
    struct token token; /* the operator or name, as written */
    size_t id;
    struct node *left, *right, *condition, *list, *next;
    struct buf text;              /* owned: a name, or the bytes of a literal */
    int64_t numbers[SLICE_PARTS]; /* a slice; or first, an index */
    const struct node *binding;
    const struct function *function;
    struct node *older; /* the node made before this one */
};

struct query {
    char *source; /* owned; the tokens point into it */
    struct node *root;
    struct node *newest; /* owns all nodes, through `older` */
    size_t count;
};

/* The arguments of a call, whose number and types have been checked. */
struct call_arguments {
    const char *function;
    const struct value *at;
    size_t count;
};

#define TYPE_BIT(type) (1U << (type))
#define PARAMETERS_MAX 4
#define ANY_NUMBER_OF UINT8_MAX

struct function {
    const char *name;
    struct value (*call)(struct evaluation *e, struct call_arguments arguments);
    uint8_t least, most; /* arguments; with ANY_NUMBER_OF, all have the type of the first */
    uint8_t types[PARAMETERS_MAX]; /* sets of TYPE_BIT() */
};
