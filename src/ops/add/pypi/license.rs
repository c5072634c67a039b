//! A Python package's licence as an SPDX expression, as far as its metadata tells.

use spdx::{Expression, ParseMode};

use crate::model::python::Metadata;

/// A longer `License` is the licence's whole text.
const MAX_NAME_LEN: usize = 80;

/// PyPI's classifiers that stand for one licence, by words that they hold.
const CLASSIFIERS: [(&str, &str); 17] = [
    ("MIT-0", "MIT-0"),
    ("MIT License", "MIT"),
    ("Apache Software License", "Apache-2.0"),
    ("(ISCL)", "ISC"),
    ("(MPL 2.0)", "MPL-2.0"),
    ("Python Software Foundation", "PSF-2.0"),
    ("(HPND)", "HPND"),
    ("(Unlicense)", "Unlicense"),
    ("(BSL-1.0)", "BSL-1.0"),
    ("(CC0 1.0)", "CC0-1.0"),
    ("zlib/libpng", "Zlib"),
    ("(GPLv2)", "GPL-2.0-only"),
    ("(GPLv2+)", "GPL-2.0-or-later"),
    ("(GPLv3)", "GPL-3.0-only"),
    ("(GPLv3+)", "GPL-3.0-or-later"),
    ("(LGPLv3)", "LGPL-3.0-only"),
    ("(LGPLv3+)", "LGPL-3.0-or-later"),
];

/// Where no identifier is certain, the package's own words. `text` is that of its licence file.
pub fn of(metadata: &Metadata, text: &str) -> Option<String> {
    let named = metadata.get("License-Expression");
    let named = named.or(metadata.get("License").filter(|name| name.len() <= MAX_NAME_LEN));
    if let Some(exact) =
        named.filter(|name| Expression::parse_mode(name, ParseMode::STRICT).is_ok())
    {
        return Some(exact.into());
    }
    let identifier = |words: &str| match words.to_ascii_lowercase().as_str() {
        "apache 2.0" | "apache 2" | "apache license 2.0" | "apache license, version 2.0" => {
            Some("Apache-2.0")
        }
        bsd if bsd.contains("bsd") && bsd.split(' ').count() <= 3 => bsd_kind(text),
        _ => CLASSIFIERS.iter().find(|it| words.contains(it.0)).map(|it| it.1),
    };
    let classified: Vec<_> = classifiers(metadata).collect();
    let identifiers: Option<Vec<_>> = classified.iter().map(|words| identifier(words)).collect();
    // Several classifiers do not say whether all apply or any one, so the stricter is taken.
    let joined = identifiers.filter(|all| !all.is_empty()).map(|all| all.join(" AND "));
    // A longer name may join several licences.
    let named =
        named.map(|name| identifier(name).filter(|_| name.split(' ').count() <= 4).unwrap_or(name));
    joined.or(named.map(String::from)).or((!classified.is_empty()).then(|| classified.join(", ")))
}

/// "BSD" names several licences, which differ in the clauses before their disclaimer.
fn bsd_kind(text: &str) -> Option<&'static str> {
    let words = text.to_ascii_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let (_, rest) = words.split_once("redistribution and use in source and binary forms")?;
    let (clauses, _) = rest.split_once("this software is provided")?;
    Some(match (clauses.contains("advertising"), clauses.contains("endorse")) {
        (true, _) => "BSD-4-Clause",
        (_, true) => "BSD-3-Clause",
        _ => "BSD-2-Clause",
    })
}

pub fn is_proprietary(metadata: &Metadata) -> bool {
    let names = ["License-Expression", "License"].into_iter().filter_map(|key| metadata.get(key));
    let mut names = names.filter(|name| name.len() <= MAX_NAME_LEN).chain(classifiers(metadata));
    names.any(|name| name.to_ascii_lowercase().contains("proprietary"))
}

fn classifiers(metadata: &Metadata) -> impl Iterator<Item = &str> {
    let licences = metadata.all("Classifier").filter(|it| it.starts_with("License ::"));
    licences.filter_map(|it| it.rsplit(":: ").next()).filter(|words| *words != "OSI Approved")
}

#[test]
fn a_licence_is_named_only_as_far_as_it_is_certain() {
    let bsd = |more| {
        format!(
            "Redistribution and use in source\nand binary forms {more} THIS SOFTWARE IS PROVIDED; endorse"
        )
    };
    let classifier = "Classifier: License :: OSI Approved ::";
    for (fields, text, expected) in [
        ("License-Expression: MIT OR ISC\nLicense: BSD".into(), String::new(), Some("MIT OR ISC")),
        (format!("{classifier} BSD License"), bsd("to endorse"), Some("BSD-3-Clause")),
        ("License: new BSD".into(), bsd(""), Some("BSD-2-Clause")),
        ("License: BSD".into(), String::new(), Some("BSD")),
        (
            format!("{classifier} MIT License\n{classifier} ISC License (ISCL)"),
            String::new(),
            Some("MIT AND ISC"),
        ),
        ("License: UNKNOWN".into(), String::new(), None),
    ] {
        assert_eq!(of(&Metadata::parse(&fields), &text).as_deref(), expected, "{fields}");
    }
}
