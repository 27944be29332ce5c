import ca.uhn.fhir.context.FhirContext;
import ca.uhn.fhir.context.support.DefaultProfileValidationSupport;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.hl7.fhir.common.hapi.validation.support.CommonCodeSystemsTerminologyService;
import org.hl7.fhir.common.hapi.validation.support.InMemoryTerminologyServerValidationSupport;
import org.hl7.fhir.common.hapi.validation.support.PrePopulatedValidationSupport;
import org.hl7.fhir.common.hapi.validation.support.SnapshotGeneratingValidationSupport;
import org.hl7.fhir.common.hapi.validation.support.ValidationSupportChain;
import org.hl7.fhir.common.hapi.validation.validator.FhirInstanceValidator;

/**
 * HAPI's R4 validator. The arguments are files of definitions. It reads a resource a line, and
 * answers each with a line of JSON that lists its issues.
 */
public class Validate {
    public static void main(String[] definitions) throws Exception {
        var context = FhirContext.forR4();
        var ours = new PrePopulatedValidationSupport(context);
        for (var file : definitions) {
            ours.addResource(context.newJsonParser().parseResource(Files.readString(Path.of(file))));
        }
        var module = new FhirInstanceValidator(new ValidationSupportChain(
                new DefaultProfileValidationSupport(context),
                ours,
                new CommonCodeSystemsTerminologyService(context),
                new InMemoryTerminologyServerValidationSupport(context),
                new SnapshotGeneratingValidationSupport(context)));
        module.setAnyExtensionsAllowed(false);
        module.setErrorForUnknownProfiles(true);
        var validator = context.newValidator().registerValidatorModule(module);
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            var issues = validator.validateWithResult(line).getMessages().stream()
                    .map(issue -> Map.of(
                            "severity", issue.getSeverity().getCode(),
                            "text", issue.getLocationString() + ": " + issue.getMessage()))
                    .toList();
            System.out.write(json.writeValueAsBytes(issues));
            System.out.println();
            System.out.flush();
        }
    }
}
