//! Java's literals and arithmetic.

use crate::{FALSE, TRUE, UNKNOWN, assert_all};

#[test]
fn integers_take_every_java_form() {
    for literal in [
        "57",
        "+57",
        "57L",
        "5_7",
        "0x39",
        "0X3_9l",
        "071",
        "0_71",
        "0b11_1001",
    ] {
        assert_all(TRUE, &[], &[&format!("{literal} / 2 = 28")]);
    }
    assert_all(
        TRUE,
        &[],
        &[
            "0 = 0L",
            "0x1f = 31",
            "0xFFFFFFFFFFFFFFFF = -1",
            "0x1e+1 = 31",
        ],
    );
}

#[test]
fn floats_take_every_java_form() {
    for literal in [
        "57.", "57.0", "057.", "5.7E1", ".57e+2", "570e-1", "57.e0", "57f", "57D", "5_7.0_0",
        "0x39p0", "0x1.c8p5", "0x.39P8f",
    ] {
        assert_all(TRUE, &[], &[&format!("{literal} / 2 = 28.5")]);
    }
    assert_all(
        TRUE,
        &[],
        &[
            "09.5 = 9.5",
            "0.0e9 = 0",
            "0.1f <> 0.1",
            "0x1p-1074 = 4.9e-324",
            "0x1.fffffffffffffp1023 = 1.7976931348623157e308",
        ],
    );
}

#[test]
fn integers_are_exact_until_they_meet_a_float() {
    assert_all(
        TRUE,
        &[],
        &[
            "1 = 1.0",
            "-7 / 2 = -3",
            "7 / 2.0 = 3.5",
            "9007199254740993 > 9007199254740992",
            "9007199254740993 = 9007199254740992.0",
        ],
    );
}

#[test]
fn integer_overflow_wraps() {
    let (min, max) = (i64::MIN, i64::MAX);
    assert_all(
        TRUE,
        &[],
        &[
            &format!("{max} + 1 = {min}"),
            &format!("{min} - 1 = {max}"),
            &format!("{max} * 2 = -2"),
            &format!("{min} / -1 = {min}"),
            &format!("-({min}) = {min}"),
        ],
    );
}

#[test]
fn division_by_zero_is_unknown_for_integers_and_ieee_for_floats() {
    assert_all(UNKNOWN, &[], &["1 / 0 = 0"]);
    assert_all(TRUE, &[], &["1.0 / 0 > 1e308", "0.0 / 0 <> 0.0 / 0"]);
    assert_all(FALSE, &[], &["0.0 / 0 = 0.0 / 0", "0.0 / 0 < 1"]);
}
