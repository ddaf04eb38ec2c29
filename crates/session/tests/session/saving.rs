use wavetrap_model::Report;

#[test]
fn a_reports_name_can_have_the_process_id() {
    let folder = tempfile::tempdir().unwrap();
    let saved = wavetrap_session::save_report(&folder.path().join("r%%p.%p.json"), &Report::default()).unwrap();
    assert_eq!(saved, folder.path().join(format!("r%p.{}.json", std::process::id())));
    assert_eq!(Report::from_json(&std::fs::read(saved).unwrap()).unwrap(), Report::default());
}
