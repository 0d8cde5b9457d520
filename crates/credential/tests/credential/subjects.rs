use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};
use topicmesh_credential::Subject;

fn certificate(names: &[(DnType, &str)], alternatives: Vec<SanType>) -> Vec<u8> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for (kind, name) in names {
        params.distinguished_name.push(kind.clone(), *name);
    }
    params.subject_alt_names = alternatives;
    params
        .self_signed(&KeyPair::generate().unwrap())
        .unwrap()
        .der()
        .to_vec()
}

/// `rcgen` keeps one value of each type, so a second is given by its number.
fn another(attribute: u64) -> DnType {
    DnType::CustomDnType(vec![2, 5, 4, attribute])
}

#[test]
fn every_kind_of_name_is_read() {
    let names = [
        (DnType::CommonName, "vin4321"),
        (DnType::OrganizationName, "Škoda"),
        (DnType::OrganizationalUnitName, "fleet"),
        (another(11), "trucks"),
    ];
    let alternatives = vec![
        SanType::DnsName("car.example".try_into().unwrap()),
        SanType::IpAddress([127, 0, 0, 1].into()),
        SanType::URI("spiffe://example/car".try_into().unwrap()),
        SanType::Rfc822Name("car@example".try_into().unwrap()),
    ];
    let subject = Subject::of_certificate(&certificate(&names, alternatives)).unwrap();
    assert_eq!(subject.common_name.as_deref(), Some("vin4321"));
    assert_eq!(subject.organizations, ["Škoda"]);
    assert_eq!(subject.organizational_units, ["fleet", "trucks"]);
    assert_eq!(
        subject.alternative_names,
        ["car.example", "spiffe://example/car", "car@example"]
    );
}

#[test]
fn two_common_names_count_as_none() {
    let der = certificate(
        &[(DnType::CommonName, "car"), (another(3), "admin")],
        vec![],
    );
    assert_eq!(Subject::of_certificate(&der), Some(Subject::default()));
}

#[test]
fn a_certificate_cut_short_has_no_subject() {
    let der = certificate(&[(DnType::CommonName, "car")], vec![]);
    assert!((0..der.len()).all(|end| Subject::of_certificate(&der[..end]).is_none()));
}
