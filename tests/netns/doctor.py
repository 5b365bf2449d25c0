"""Runs `pillion doctor`, and checks what holds for every report."""

import json

from pillion_lab.programs import find_program

FIELDS = {"severity", "subject", "message", "rule", "cure", "command"}


class Doctor:
    def __init__(self, testbed, build):
        self.host = testbed.dut
        self.program = find_program("pillion", build)

    def run(self, *arguments, device="dut0", through=()):
        # By descriptor, since another user may not be able to reach the build directory.
        launcher = ["bash", "-c", 'exec 3<"$0"; exec "$@"', self.program, *through]
        command = [*launcher, "/proc/self/fd/3", "doctor", "--dev", device, *arguments]
        return self.host.run(command, check=False)

    def findings(self, *arguments, **options):
        result = self.run("--json", *arguments, **options)
        report = json.loads(result.stdout)
        findings = report["findings"]
        for finding in findings:
            assert set(finding) == FIELDS
            assert finding["severity"] == "ok" or finding["cure"] or finding["command"], finding
        can_run = all(finding["severity"] != "error" for finding in findings)
        assert (report["can_run"], result.returncode) == (can_run, 0 if can_run else 1)
        return findings

    def about(self, subject, *arguments, **options):
        findings = self.findings(*arguments, **options)
        return [finding for finding in findings if finding["subject"] == subject]
