/* Frames as bytes: the layout that other machines rely on, and what is refused. */
#include "cache/codec.h"
#include "cache/frame.h"
#include "tests/unit/unit.h"

static const struct key key = {{1, 2, 3}};

static struct entry sample(void)
{
    return (struct entry){
        .id = 0x1122334455667788,
        .stored = {.wall_ms = 300, .boot_ms = 77, .boot_id = 0xb007},
        .generations = {5, 6},
        .ttl_ms = 1,
        .serve_ms = 2,
        .keep_ms = UINT64_MAX,
        .endpoint = SPAN("tool"),
        .parts = {[0] = SPAN("head"), [ENTRY_PARTS - 1] = SPAN("last")},
    };
}

static struct buf exported(void)
{
    struct buf bytes = {0};
    struct entry entry = sample();
    assert_true(frame_export(&bytes, &key, &entry));
    return bytes;
}

UNIT(varints_come_back_and_have_one_form)
{
    for (unsigned bits = 0; bits < 64; bits++) {
        char bytes[VARINT_MAX];
        uint64_t number = UINT64_MAX >> bits;
        struct decoder in = {span_between(bytes, encode_varint(bytes, number))};
        assert_int_equal(decode_varint(&in), number);
        assert_true(!in.failed && in.rest.n == 0);
    }
    const struct span bad[] = {SPAN(""), SPAN("\x80"), SPAN("\x81\0"),
                               SPAN("\xff\xff\xff\xff\xff\xff\xff\xff\xff\2")};
    for (size_t i = 0; i < COUNT(bad); i++) {
        struct decoder in = {bad[i]};
        decode_varint(&in);
        assert_true(in.failed);
    }
}

UNIT(an_exported_frame_is_little_endian_and_has_no_boot_clock)
{
    static const char fields[] = "\x88\x77\x66\x55\x44\x33\x22\x11"
                                 "\5\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0"
                                 "\0\0\0\0\0\0\0\0\0" /* the boot's id and clock */
                                 "\xac\2\0\1\2";
    struct buf bytes = exported();
    assert_memory_equal(bytes.p, "EMP\2", 4);
    assert_memory_equal(bytes.p + 12, &key, sizeof key);
    assert_memory_equal(bytes.p + 44, fields, sizeof fields - 1);
    assert_true(span_ends(buf_span(&bytes), "toolheadlast"));
    buf_free(&bytes);
}

UNIT(an_imported_frame_has_the_given_age_on_this_machine)
{
    struct buf bytes = exported();
    struct moment now = {.wall_ms = 1000000, .boot_ms = 5000, .boot_id = 9};
    for (uint64_t age_ms = 0; age_ms < 10000; age_ms += 2500) {
        struct frame frame;
        assert_true(frame_import(&frame, buf_span(&bytes), age_ms, now));
        assert_int_equal(moment_age_ms(frame.entry.stored, now), age_ms);
        assert_memory_equal(&frame.key, &key, sizeof key);
        assert_int_equal(frame.entry.keep_ms, UINT64_MAX);
        assert_span_is(frame.entry.parts[ENTRY_PARTS - 1], "last");
    }
    buf_free(&bytes);
}

UNIT(any_flipped_bit_or_missing_byte_is_refused)
{
    struct buf bytes = exported();
    struct frame frame;
    for (size_t i = 0; i < bytes.n; i++) {
        assert_false(frame_import(&frame, (struct span){bytes.p, i}, 0, moment_now()));
        for (unsigned bit = 0; bit < 8; bit++) {
            ((uint8_t *)bytes.p)[i] ^= 1U << bit;
            assert_false(frame_import(&frame, buf_span(&bytes), 0, moment_now()));
            ((uint8_t *)bytes.p)[i] ^= 1U << bit;
        }
    }
    buf_free(&bytes);
}

UNIT(an_entry_of_format_1_stays_on_its_machine)
{
    struct buf bytes = {0};
    struct entry entry = sample();
    entry.is_format_1 = true;
    assert_false(frame_export(&bytes, &key, &entry));
    assert_null(bytes.p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_come_back_and_have_one_form),
        cmocka_unit_test(an_exported_frame_is_little_endian_and_has_no_boot_clock),
        cmocka_unit_test(an_imported_frame_has_the_given_age_on_this_machine),
        cmocka_unit_test(any_flipped_bit_or_missing_byte_is_refused),
        cmocka_unit_test(an_entry_of_format_1_stays_on_its_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
