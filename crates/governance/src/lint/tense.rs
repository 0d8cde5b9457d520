//! Whether an English verb is in the past tense.

use std::sync::LazyLock;

use hashbrown::HashSet;
use heck::ToSnakeCase;

/// Past tenses and participles that are not made with -ed.
const IRREGULAR: &str = "\
    arisen arose ate awoke awoken beaten became began begun bent bet bid bit bitten blew blown \
    bore born borne bought bound broadcast broke broken brought built burnt burst came cast caught \
    chose chosen cost crept cut dealt did done drank drawn drew driven drove drunk dug eaten \
    fallen fell felt fit flew flown forbade forbidden forecast forgave forgiven forgot forgotten \
    fought found froze frozen gave given gone got gotten grew grown had heard held hid hidden hit \
    hung hurt kept knew known laid learnt left lent let lit lost made meant met paid proven put \
    quit ran rang read ridden risen rode rose rung said sang sank sat saw seen sent set shaken \
    shook shot shown shrank shrunk shut slept slid sold sought spent spilt split spoke spoken \
    spread sprang spun stole stolen stood struck stuck sunk swept swore sworn swung taken taught \
    thought threw thrown told took tore torn was went were woke woken won wore worn wound written \
    wrote agreed disagreed freed guaranteed decreed bled bred";
/// What an irregular verb may start with, as in resent or withdrawn.
const PREFIXES: [&str; 9] = ["", "re", "un", "over", "under", "with", "out", "pre", "mis"];
/// Words that only look regular.
const LOOKALIKES: [&str; 7] = [
    "bed", "embed", "hundred", "red", "shred", "sled", "infrared",
];

/// A compound, in any style, is if one of its words is.
pub fn is_past(verb: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| IRREGULAR.split(' ').collect());
    verb.to_snake_case().split('_').any(|word| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let mut stems = PREFIXES.iter().filter_map(|it| word.strip_prefix(it));
        word.ends_with("ed") && !word.ends_with("eed") && !LOOKALIKES.contains(&word)
            || word.ends_with("edout")
            || stems.any(|stem| KNOWN.contains(stem))
    })
}
