#include "query/number.h"

#include <sys/param.h>

#define INTEGER_DIGITS 18
#define INTEGER_MAX 999999999999999999

static struct span take_digits(const char **p, const char *end)
{
    const char *start = *p, *stop = start;
    while (stop < end && is_digit(*stop))
        stop++;
    *p = stop;
    return span_between(start, stop);
}

static int64_t read_exponent(struct evaluation *e, const char *p, const char *end)
{
    bool negative = *p == '-';
    int64_t exponent = 0;
    for (p += !is_digit(*p); p < end; p++) {
        if (exponent > INTEGER_MAX / 10) {
            evaluation_fail(e, QUERY_LIMIT, "an exponent has more than %d digits", INTEGER_DIGITS);
            return 0;
        }
        exponent = exponent * 10 + (*p - '0');
    }
    return negative ? -exponent : exponent;
}

struct number number_read(struct evaluation *e, struct span json)
{
    const char *p = json.p, *end = p + json.n;
    struct number number = {.negative = *p == '-'};
    p += number.negative;
    number.whole = take_digits(&p, end);
    p += p < end && *p == '.';
    number.fraction = take_digits(&p, end);
    if (p < end)
        number.exponent = read_exponent(e, p + 1, end);
    return number;
}

/* Drops leading zeros, and makes the exponent that of 0.DIGITS. Returns the sign. */
static int normalize(struct number *n)
{
    if (n->whole.p[0] != '0') {
        n->exponent += (int64_t)n->whole.n;
    } else {
        n->whole.n = 0;
        for (; n->fraction.n > 0 && n->fraction.p[0] == '0'; n->exponent--)
            n->fraction = span_after(n->fraction, 1);
        if (n->fraction.n == 0)
            return 0;
    }
    return n->negative ? -1 : 1;
}

static size_t digit_count(const struct number *n)
{
    return n->whole.n + n->fraction.n;
}

static int digit_at(const struct number *n, size_t i)
{
    if (i < n->whole.n)
        return n->whole.p[i] - '0';
    return i < digit_count(n) ? n->fraction.p[i - n->whole.n] - '0' : 0;
}

int number_compare(struct evaluation *e, struct span a, struct span b)
{
    struct number x = number_read(e, a), y = number_read(e, b);
    int sign = normalize(&x), other_sign = normalize(&y);
    if (sign != other_sign || sign == 0)
        return sign - other_sign;
    if (x.exponent != y.exponent)
        return x.exponent < y.exponent ? -sign : sign;
    for (size_t i = 0, count = MAX(digit_count(&x), digit_count(&y)); i < count; i++)
        if (digit_at(&x, i) != digit_at(&y, i))
            return sign * (digit_at(&x, i) - digit_at(&y, i));
    return 0;
}

int64_t number_rank(struct evaluation *e, struct span json)
{
    enum { RANK_EXPONENT_MAX = 400, RANK_DIGITS = 16 };
    struct number n = number_read(e, json);
    int64_t sign = normalize(&n);
    if (n.exponent <= -RANK_EXPONENT_MAX || n.exponent > RANK_EXPONENT_MAX)
        return sign * (n.exponent < 0 ? 1 : INT64_MAX);
    int64_t rank = n.exponent + RANK_EXPONENT_MAX;
    for (size_t i = 0; i < RANK_DIGITS; i++)
        rank = rank * 10 + digit_at(&n, i);
    return sign * rank;
}

bool number_to_integer(struct evaluation *e, struct span json, int64_t *integer)
{
    struct number n = number_read(e, json);
    int sign = normalize(&n);
    evaluation_read(e, json.n);
    size_t whole_digits = sign != 0 && n.exponent > 0 ? (size_t)n.exponent : 0;
    for (size_t i = whole_digits; i < digit_count(&n); i++)
        if (digit_at(&n, i) != 0)
            return false;
    *integer = whole_digits > INTEGER_DIGITS ? INTEGER_MAX : 0;
    for (size_t i = 0; whole_digits <= INTEGER_DIGITS && i < whole_digits; i++)
        *integer = *integer * 10 + digit_at(&n, i);
    *integer *= sign;
    return true;
}
