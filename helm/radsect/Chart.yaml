apiVersion: v2
name: radsect
description: Turns HL7 v2 chest CT reports on Kafka into FHIR DiagnosticReports with anatomical sections
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
