use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn killed_and_started_again_it_finishes_the_rest() {
    let folder = tempfile::tempdir().unwrap();
    let (documents, index) = (folder.path().join("documents"), folder.path().join("documents-index"));
    fs::create_dir(&documents).unwrap();
    for number in 0..200 {
        fs::write(documents.join(format!("{number}.txt")), "To be, or not to be\n".repeat(300) + &"x ".repeat(number))
            .unwrap();
    }
    fs::write(documents.join("image.png"), b"\x89PNG").unwrap();
    let mut command = crate::example("documents");
    command.arg("documents").current_dir(&folder);

    let mut first = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(first.stdout.take().unwrap()).lines();
    assert_eq!(printed.by_ref().take(5).count(), 5);
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(fs::read_dir(&index).unwrap().count() < 200);

    let second = command.output().unwrap();
    let stdout = String::from_utf8(second.stdout).unwrap();
    assert_eq!(stdout.lines().last(), Some("200 documents are in documents-index, and 1 failed"));
    assert!(
        String::from_utf8(second.stderr)
            .unwrap()
            .contains("image.png: step `count` of pipeline `documents` failed: it is not UTF-8")
    );
    for number in 0..200 {
        let summary: serde_json::Value =
            serde_json::from_slice(&fs::read(index.join(format!("{number}.txt.json"))).unwrap()).unwrap();
        assert_eq!((&summary["words"], &summary["commonest"][0]), (&(1800 + number).into(), &"be".into()));
    }
}
