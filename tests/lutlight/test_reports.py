from lutlight.cli.command import print_report, print_table


def test_shares_are_shown_as_percentages_and_other_figures_are_not(capsys):
    print_report(
        {"binned_accuracy": 0.0, "relative_error_by_band": [0.002, 0.01], "rms_error": 0.5}
    )
    print_table([{"accuracy": 0.961, "cycles": 1080}])
    shown = capsys.readouterr().out.split()
    figures = [word for word in shown if word[0].isdigit()]
    assert figures == ["0.00%", "0.20%,", "1.00%", "0.5", "96.10%", "1,080"]
