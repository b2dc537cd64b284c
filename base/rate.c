#include "base/rate.h"

enum { COUNT_MAX = 1000000000 };

bool rate_read(struct rate *rate, struct span text)
{
    static const struct {
        const char *name;
        uint64_t seconds;
    } units[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    struct span digits = span_trim(span_cut(&text, '/'));
    *rate = (struct rate){0};
    for (size_t i = 0; i < digits.n; i++) {
        if (!is_digit(digits.p[i]) || rate->count > COUNT_MAX)
            return false;
        rate->count = rate->count * 10 + (uint64_t)(digits.p[i] - '0');
    }
    for (size_t i = 0; i < COUNT(units); i++)
        if (span_is_nocase(span_trim(text), units[i].name))
            rate->period_us = units[i].seconds * 1000000;
    return rate->count > 0 && rate->count <= COUNT_MAX && rate->period_us > 0;
}

uint64_t rate_take(struct rate rate, uint64_t *full_at_ns, uint64_t now_us)
{
    if (rate.count == 0)
        return 0;
    uint64_t now_ns = now_us * 1000, interval_ns = rate.period_us * 1000 / rate.count;
    uint64_t after_ns = (*full_at_ns > now_ns ? *full_at_ns : now_ns) + interval_ns;
    uint64_t latest_ns = now_ns + interval_ns * rate.count;
    if (after_ns > latest_ns)
        return (after_ns - latest_ns + 999) / 1000;
    *full_at_ns = after_ns;
    return 0;
}
