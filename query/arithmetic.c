#include "query/arithmetic.h"

#include <gmp.h>
#include <sys/param.h>

#include "query/number.h"

enum { SMALL_DIGITS = 18, STEPS_PER_OPERATION = 4 };

/* The value is digits * 10^exponent. */
struct decimal {
    mpz_t digits;
    long exponent;
};

/* GMP takes more than linear time, which a step for each digit covers up to NUMBER_DIGITS_MAX. */
static bool afford_digits(struct evaluation *e, size_t count)
{
    if (count > NUMBER_DIGITS_MAX)
        evaluation_fail(e, QUERY_LIMIT, "a number has more than %d digits", NUMBER_DIGITS_MAX);
    return evaluation_spend(e, STEPS_PER_OPERATION + (count > 1000 ? 2 * count : count / 8));
}

/* After an error, the decimal is zero. */
static void decimal_init(struct evaluation *e, struct decimal *d, struct number n)
{
    mpz_init(d->digits);
    d->exponent = 0;
    if (n.exponent > NUMBER_EXPONENT_MAX || n.exponent < -NUMBER_EXPONENT_MAX)
        evaluation_fail(e, QUERY_LIMIT, "arithmetic takes exponents from -%d to %d",
                        NUMBER_EXPONENT_MAX, NUMBER_EXPONENT_MAX);
    if (!afford_digits(e, n.whole.n + n.fraction.n))
        return;
    e->scratch.n = 0;
    buf_add_string(&e->scratch, n.negative ? "-" : "");
    buf_add(&e->scratch, n.whole);
    buf_add(&e->scratch, n.fraction);
    mpz_set_str(d->digits, buf_string(&e->scratch), 10);
    d->exponent = (long)n.exponent - (long)n.fraction.n;
}

static void shift_left(struct evaluation *e, mpz_t digits, size_t places)
{
    if (places == 0 || !afford_digits(e, places))
        return;
    mpz_t power;
    mpz_init(power);
    mpz_ui_pow_ui(power, 10, places);
    mpz_mul(digits, digits, power);
    mpz_clear(power);
}

/* Gives both the smaller of their exponents. */
static void align(struct evaluation *e, struct decimal *a, struct decimal *b)
{
    long exponent = MIN(a->exponent, b->exponent);
    shift_left(e, a->digits, (size_t)(a->exponent - exponent));
    shift_left(e, b->digits, (size_t)(b->exponent - exponent));
    a->exponent = b->exponent = exponent;
}

static void add_zeros(struct buf *out, long count)
{
    for (; count > 0; count--)
        buf_add_char(out, '0');
}

static struct value decimal_value(struct evaluation *e, const struct decimal *d)
{
    size_t size = mpz_sizeinbase(d->digits, 10);
    if (mpz_sgn(d->digits) == 0 || !afford_digits(e, size - 1))
        return value_of_json(SPAN("0"));
    e->scratch.n = 0;
    struct span digits = span_of(mpz_get_str(buf_room(&e->scratch, size + 2), 10, d->digits));
    bool negative = digits.p[0] == '-';
    digits = span_after(digits, negative);
    long point = (long)digits.n + d->exponent; /* how many digits precede it */
    while (digits.p[digits.n - 1] == '0')
        digits.n--;
    if (!afford_digits(e, point > 0 ? MAX((size_t)point, digits.n) : digits.n + (size_t)-point))
        return VALUE_NULL;

    struct buf out = {0};
    size_t whole = point > 0 ? MIN((size_t)point, digits.n) : 0;
    buf_add_string(&out, negative ? "-" : "");
    buf_add_bytes(&out, digits.p, whole);
    add_zeros(&out, point > 0 ? point - (long)whole : 1);
    if (whole < digits.n) {
        buf_add_char(&out, '.');
        add_zeros(&out, -point);
        buf_add(&out, span_after(digits, whole));
    }
    size_t n = out.n;
    evaluation_reserve(e, n);
    return value_of_json((struct span){evaluation_keep(e, &out), n});
}

/* The decimal places in which a/b ends, or -1. It ends if, in lowest terms, b is 2^i * 5^j. */
static long exact_places(const mpz_t a, const mpz_t b)
{
    mpz_t rest, factor;
    mpz_inits(rest, factor, NULL);
    mpz_gcd(factor, a, b);
    mpz_divexact(rest, b, factor);
    mpz_set_ui(factor, 2);
    mp_bitcnt_t twos = mpz_remove(rest, rest, factor);
    mpz_set_ui(factor, 5);
    mp_bitcnt_t fives = mpz_remove(rest, rest, factor);
    long places = mpz_cmpabs_ui(rest, 1) == 0 ? (long)MAX(twos, fives) : -1;
    mpz_clears(rest, factor, NULL);
    return places;
}

/* The zeros between the point and the first digit of a/b. */
static long leading_zeros(struct evaluation *e, const mpz_t a, const mpz_t b)
{
    /* mpz_sizeinbase() may be one too large, so start below the answer. */
    long zeros = MAX(0, (long)mpz_sizeinbase(b, 10) - (long)mpz_sizeinbase(a, 10) - 2);
    mpz_t scaled;
    mpz_init_set(scaled, a);
    shift_left(e, scaled, (size_t)zeros + 1);
    for (; !evaluation_failed(e) && mpz_cmpabs(scaled, b) < 0; zeros++)
        mpz_mul_ui(scaled, scaled, 10);
    mpz_clear(scaled);
    return zeros;
}

/* The operands are aligned, so their exponents cancel. */
static void divide(struct evaluation *e, struct decimal *a, const struct decimal *b)
{
    long places = exact_places(a->digits, b->digits);
    if (places < 0)
        places = QUOTIENT_DIGITS + leading_zeros(e, a->digits, b->digits);
    shift_left(e, a->digits, (size_t)places);
    mpz_tdiv_q(a->digits, a->digits, b->digits);
    a->exponent = -places;
}

/* Leaves the result in `a`. */
static void calculate(struct evaluation *e, enum operation op, struct decimal *a, struct decimal *b)
{
    if (op != OP_MULTIPLY)
        align(e, a, b);
    if (op >= OP_DIVIDE && mpz_sgn(b->digits) == 0)
        evaluation_fail(e, QUERY_INVALID_VALUE, "division by zero");
    if (!evaluation_spend(e, mpz_size(a->digits) + mpz_size(b->digits)))
        return;
    switch (op) {
    case OP_ADD:
        mpz_add(a->digits, a->digits, b->digits);
        break;
    case OP_SUBTRACT:
        mpz_sub(a->digits, a->digits, b->digits);
        break;
    case OP_MULTIPLY:
        mpz_mul(a->digits, a->digits, b->digits);
        a->exponent += b->exponent;
        break;
    case OP_DIVIDE:
        divide(e, a, b);
        break;
    case OP_FLOOR_DIVIDE:
        mpz_fdiv_q(a->digits, a->digits, b->digits);
        a->exponent = 0;
        break;
    case OP_MODULO:
        mpz_fdiv_r(a->digits, a->digits, b->digits);
        break;
    }
}

struct value arithmetic_apply(struct evaluation *e, enum operation op, struct value a,
                              struct value b)
{
    if (evaluation_failed(e))
        return VALUE_NULL;
    struct decimal x, y;
    decimal_init(e, &x, number_read(e, value_json(a)));
    decimal_init(e, &y, number_read(e, value_json(b)));
    calculate(e, op, &x, &y);
    struct value result = decimal_value(e, &x);
    mpz_clears(x.digits, y.digits, NULL);
    return result;
}

struct value arithmetic_negate(struct evaluation *e, struct value number)
{
    if (evaluation_failed(e))
        return VALUE_NULL;
    struct span json = value_json(number);
    if (json.p[0] == '-')
        return value_of_json(span_after(json, 1));
    if (!evaluation_read(e, json.n) || number_compare(e, json, SPAN("0")) == 0)
        return number;
    char *negated = evaluation_alloc(e, json.n + 1);
    if (negated == NULL)
        return VALUE_NULL;
    negated[0] = '-';
    memcpy(negated + 1, json.p, json.n);
    return value_of_json((struct span){negated, json.n + 1});
}

/* Nearly every term fits a machine word. Those are added up apart, by their number of decimal
 * places, and reach GMP only when a word would overflow. */
struct sum {
    struct decimal total;
    long by_places[SMALL_DIGITS];
};

static void sum_carry(struct evaluation *e, struct sum *sum, size_t places)
{
    struct decimal part = {.exponent = -(long)places};
    mpz_init_set_si(part.digits, sum->by_places[places]);
    calculate(e, OP_ADD, &sum->total, &part);
    mpz_clear(part.digits);
    sum->by_places[places] = 0;
}

/* False if the number has an exponent or is too long. */
static bool sum_add_small(struct evaluation *e, struct sum *sum, struct span json)
{
    bool negative = json.p[0] == '-';
    size_t places = 0;
    long term = 0, total;
    if (json.n - negative > (sizeof term >= sizeof(int64_t) ? SMALL_DIGITS : SMALL_DIGITS / 2))
        return false;
    for (size_t i = negative; i < json.n; i++) {
        if (is_digit(json.p[i]))
            term = term * 10 + (json.p[i] - '0');
        else if (json.p[i] == '.')
            places = json.n - i - 1;
        else
            return false;
    }
    term = negative ? -term : term;
    if (__builtin_add_overflow(sum->by_places[places], term, &total)) {
        sum_carry(e, sum, places);
        total = term;
    }
    sum->by_places[places] = total;
    return true;
}

struct value arithmetic_sum(struct evaluation *e, struct value array, const char *function)
{
    struct sum sum = {0};
    mpz_init(sum.total.digits);
    size_t index = 0;
    for (struct items i = value_items(array); items_next(e, &i); index++) {
        if (i.value.type != JS_NUMBER) {
            evaluation_fail(e, QUERY_INVALID_TYPE, "%s() takes numbers, but element %zu is %s%s",
                            function, index, value_type_phrase(i.value.type),
                            i.value.type == JS_STRING ? " (convert it with to_number())" : "");
        } else if (!sum_add_small(e, &sum, value_json(i.value))) {
            struct decimal term;
            decimal_init(e, &term, number_read(e, value_json(i.value)));
            calculate(e, OP_ADD, &sum.total, &term);
            mpz_clear(term.digits);
        }
    }
    for (size_t places = 0; places < SMALL_DIGITS; places++)
        if (sum.by_places[places] != 0)
            sum_carry(e, &sum, places);
    struct value result = decimal_value(e, &sum.total);
    mpz_clear(sum.total.digits);
    return result;
}
