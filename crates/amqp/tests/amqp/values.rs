use serde_amqp::Value as Theirs;
use serde_amqp::described::Described;
use serde_amqp::descriptor::Descriptor;
use serde_amqp::primitives::Array;
use topicmesh_amqp::composite::{Attach, Open, Source};
use topicmesh_amqp::fault::{DECODE_ERROR, FRAMING_ERROR};
use topicmesh_amqp::field::{Built, Symbol, Symbols};
use topicmesh_amqp::frame::{self, Layer, Split};
use topicmesh_amqp::{MAX_DEPTH, Value};

pub fn described(code: u64, value: Theirs) -> Theirs {
    Theirs::Described(Box::new(Described {
        descriptor: Descriptor::Code(code),
        value,
    }))
}

pub fn encode(value: &Theirs) -> Vec<u8> {
    serde_amqp::to_vec(value).unwrap()
}

fn arbitrary(random: &mut fastrand::Rng, depth: u32) -> Theirs {
    let length = [0, 3, 300][random.usize(..3)];
    let mut some = |count| {
        Vec::from_iter((0..count).map(|_| arbitrary(&mut random.fork(), depth.saturating_sub(1))))
    };
    let inner = if depth == 0 { Vec::new() } else { some(4) };
    let shift = random.u32(..64);
    match random.u8(..14) {
        0 => Theirs::Null,
        1 => Theirs::Bool(random.bool()),
        2 => Theirs::Ulong(random.u64(..) >> shift),
        3 => Theirs::Long(random.i64(..) >> shift),
        4 => Theirs::Uint(random.u32(..) >> (shift / 2)),
        5 => Theirs::Int(random.i32(..) >> (shift / 2)),
        6 => Theirs::Short(random.i16(..)),
        7 => Theirs::String("é".repeat(length)),
        8 => Theirs::Binary(vec![7; length].into()),
        9 => Theirs::Array(Array(vec![Theirs::Int(random.i32(..)); length + 1])),
        10 => Theirs::Map(
            inner
                .into_iter()
                .enumerate()
                .map(|(at, it)| (Theirs::String(at.to_string()), it))
                .collect(),
        ),
        11 => described(random.u64(..), Theirs::List(inner)),
        _ => Theirs::List(inner),
    }
}

fn assert_same(ours: Value<'_>, theirs: &Theirs) {
    let assert_items = |theirs: Vec<&Theirs>| {
        let ours = Vec::from_iter(ours.items().unwrap().map(Result::unwrap));
        assert_eq!(ours.len(), theirs.len());
        ours.into_iter()
            .zip(theirs)
            .for_each(|(ours, theirs)| assert_same(ours, theirs));
    };
    match theirs {
        Theirs::Null => assert!(ours.is_null()),
        Theirs::Bool(it) => assert_eq!(ours.scalar(), Some(topicmesh_message::Scalar::Bool(*it))),
        Theirs::Ulong(it) => assert_eq!(ours.integer(), Some(*it)),
        Theirs::Long(it) => assert_eq!(ours.integer(), Some(*it)),
        Theirs::Uint(it) => assert_eq!(ours.integer(), Some(*it)),
        Theirs::Int(it) => assert_eq!(ours.integer(), Some(*it)),
        Theirs::Short(it) => assert_eq!(ours.integer(), Some(*it)),
        Theirs::String(it) => assert_eq!(ours.text(), Some(&**it)),
        Theirs::Binary(it) => assert_eq!(ours.binary(), Some(&it[..])),
        Theirs::List(items) | Theirs::Array(Array(items)) => assert_items(items.iter().collect()),
        Theirs::Map(map) => {
            assert_items(map.iter().flat_map(|(key, value)| [key, value]).collect())
        }
        Theirs::Described(it) => {
            assert_eq!(
                ours.descriptor.map(Descriptor::Code).as_ref(),
                Some(&it.descriptor)
            );
            assert_same(ours, &it.value);
        }
        other => unreachable!("{other:?} is not generated"),
    }
}

#[test]
fn what_another_codec_writes_is_read_the_same_and_refused_when_cut_short() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let theirs = arbitrary(&mut random, 3);
        let bytes = encode(&theirs);
        let ours = Value::read_checked(&mut &bytes[..]).unwrap();
        assert_eq!(ours.encoded, bytes);
        assert_same(ours, &theirs);
        assert!(Value::read_checked(&mut &bytes[..random.usize(..bytes.len())]).is_err());
    }
}

#[test]
fn another_codec_reads_short_and_long_composites() {
    for length in [1, 230, 240, 250, 260, 70_000] {
        let (name, capabilities) = (
            "n".repeat(length),
            Built::of(&Symbols(&["shared", "global"])),
        );
        let source = Source {
            address: Some(&name),
            capabilities: capabilities.value(),
            ..Source::default()
        };
        let attach = Attach {
            name: "link",
            handle: 300,
            is_receiver: true,
            source: Some(source),
            ..Attach::default()
        };
        let built = Built::of(&attach);
        assert_eq!(Attach::read(built.value()), Ok(attach));

        let symbols = ["shared", "global"].map(|it| Theirs::Symbol(it.into()));
        let mut source = vec![Theirs::Null; 11];
        (source[0], source[10]) = (
            Theirs::String(name.clone()),
            Theirs::Array(Array(symbols.into())),
        );
        let fields = vec![
            Theirs::String("link".into()),
            Theirs::Uint(300),
            Theirs::Bool(true),
            Theirs::Null,
            Theirs::Null,
            described(0x28, Theirs::List(source)),
        ];
        assert_eq!(
            serde_amqp::from_slice::<Theirs>(built.value().encoded).unwrap(),
            described(0x12, Theirs::List(fields))
        );
    }
}

#[test]
fn a_descriptor_may_be_given_by_name() {
    let name = Built::of(&Symbol("amqp:open:list"));
    let bytes = [&[0], name.value().encoded, b"\xc0\x04\x01\xa1\x01c"].concat();
    let open = Open::read(Value::read_checked(&mut &bytes[..]).unwrap()).unwrap();
    assert_eq!(open.container_id, "c");
}

#[test]
fn nesting_is_bounded_however_deep_it_claims_to_go() {
    let nested = |depth: usize| {
        let list = |inside: usize| {
            [
                &[0xd0][..],
                &(9 * inside as u32 + 5).to_be_bytes(),
                &1_u32.to_be_bytes(),
            ]
            .concat()
        };
        Vec::from_iter((0..depth).rev().flat_map(list).chain([0x40]))
    };
    assert!(Value::read_checked(&mut &nested(MAX_DEPTH)[..]).is_ok());
    for bytes in [
        nested(MAX_DEPTH + 1),
        nested(100_000),
        vec![0; 100_000],
        b"\0\x53\x01".repeat(100_000),
    ] {
        let fault = Value::read_checked(&mut &bytes[..]).unwrap_err();
        assert!(
            fault.condition == DECODE_ERROR && fault.description.contains("nested"),
            "{fault}"
        );
    }
}

#[test]
fn malformed_values_are_refused_with_the_cause() {
    for (bytes, cause) in [
        (&b"\xb0\xff\xff\xff\xff"[..], "needs 4294967295 bytes"),
        (b"\xd0\0\0\0\x04\xff\xff\xff\xff", "4294967295 items"),
        (b"\xf0\0\0\0\x05\xff\xff\xff\xff\x40", "4294967295 items"),
        (b"\xc1\x02\x01\x40", "key without a value"),
        (b"\xc0\x03\x01\x40\x40", "longer than its items"),
        (b"\xa1\x01\xff", "not UTF-8"),
        (b"\x73\0\0\xd8\0", "not Unicode"),
        (b"\x46", "not an AMQP type"),
    ] {
        let fault = Value::read_checked(&mut &*bytes).unwrap_err();
        assert!(fault.description.contains(cause), "{bytes:x?}: {fault}");
    }
}

#[test]
fn a_frame_is_judged_by_its_header() {
    let split = |mut bytes: &'static [u8]| frame::split(&mut bytes, Layer::Amqp, 512);
    assert!(matches!(
        split(b"\0\0\x02\0\x02\0\0\0"),
        Ok(Split::Needs(512))
    ));
    for header in [
        b"\0\0\x02\x01\x02\0\0\0",
        b"\0\0\0\x07\x02\0\0\0",
        b"\0\0\0\x08\x01\0\0\0",
        b"\0\0\0\x08\x03\0\0\0",
        b"\0\0\0\x08\x02\x01\0\0",
    ] {
        assert_eq!(split(header).unwrap_err().condition, FRAMING_ERROR);
    }
}
