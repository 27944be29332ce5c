import ca.uhn.fhir.batch2.jobs.config.Batch2JobsConfig;
import ca.uhn.fhir.context.FhirContext;
import ca.uhn.fhir.jpa.api.config.JpaStorageSettings;
import ca.uhn.fhir.jpa.api.config.ThreadPoolFactoryConfig;
import ca.uhn.fhir.jpa.batch2.JpaBatch2Config;
import ca.uhn.fhir.jpa.config.HapiJpaConfig;
import ca.uhn.fhir.jpa.config.r4.JpaR4Config;
import ca.uhn.fhir.jpa.config.util.HapiEntityManagerFactoryUtil;
import ca.uhn.fhir.jpa.model.config.PartitionSettings;
import ca.uhn.fhir.jpa.model.config.SubscriptionSettings;
import ca.uhn.fhir.jpa.model.dialect.HapiFhirH2Dialect;
import ca.uhn.fhir.jpa.search.DatabaseBackedPagingProvider;
import ca.uhn.fhir.jpa.subscription.channel.config.SubscriptionChannelConfig;
import ca.uhn.fhir.rest.server.IResourceProvider;
import ca.uhn.fhir.rest.server.RestfulServer;
import jakarta.persistence.EntityManagerFactory;
import java.net.InetSocketAddress;
import java.util.Map;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;
import org.h2.jdbcx.JdbcConnectionPool;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.orm.jpa.JpaTransactionManager;
import org.springframework.orm.jpa.LocalContainerEntityManagerFactoryBean;

/** HAPI's JPA server, on loopback, over H2 in memory. Argument: the port. */
public class FhirServer {
    static final String[] KINDS = {
        "DiagnosticReport", "Patient", "Encounter", "ServiceRequest", "ImagingStudy"
    };

    public static void main(String[] arguments) throws Exception {
        var spring = storage();
        var fhir = new RestfulServer(spring.getBean(FhirContext.class));
        for (var kind : KINDS) {
            fhir.registerProvider(spring.getBean("my" + kind + "RpR4", IResourceProvider.class));
        }
        fhir.setPagingProvider(spring.getBean(DatabaseBackedPagingProvider.class));
        var holder = new ServletHolder(fhir);
        holder.setInitOrder(1);
        var handler = new ServletContextHandler();
        handler.addServlet(holder, "/fhir/*");
        var jetty = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
        jetty.setHandler(handler);
        jetty.start();
        // Standard input closes when the parent ends, however it ends.
        System.in.read();
        Runtime.getRuntime().halt(0);
    }

    static AnnotationConfigApplicationContext storage() {
        var spring = new AnnotationConfigApplicationContext();
        var settings = new JpaStorageSettings();
        settings.setSchedulingDisabled(true);
        settings.setExpungeEnabled(true);
        spring.registerBean(JpaStorageSettings.class, () -> settings);
        spring.registerBean(PartitionSettings.class);
        spring.registerBean(SubscriptionSettings.class);
        spring.registerBean(
                "entityManagerFactory",
                LocalContainerEntityManagerFactoryBean.class,
                () -> database(spring, settings));
        spring.registerBean(
                "transactionManager",
                JpaTransactionManager.class,
                () -> new JpaTransactionManager(spring.getBean(EntityManagerFactory.class)));
        spring.register(
                JpaR4Config.class,
                HapiJpaConfig.class,
                JpaBatch2Config.class,
                Batch2JobsConfig.class,
                SubscriptionChannelConfig.class,
                ThreadPoolFactoryConfig.class);
        // Most beans serve other resource types and operations, and would only slow the start.
        spring.addBeanFactoryPostProcessor(beans -> {
            for (var name : beans.getBeanDefinitionNames()) {
                beans.getBeanDefinition(name).setLazyInit(true);
            }
        });
        spring.refresh();
        return spring;
    }

    static LocalContainerEntityManagerFactoryBean database(
            AnnotationConfigApplicationContext spring, JpaStorageSettings settings) {
        var factory = HapiEntityManagerFactoryUtil.newEntityManagerFactory(
                spring.getBeanFactory(), spring.getBean(FhirContext.class), settings);
        var pool = JdbcConnectionPool.create("jdbc:h2:mem:fhir;DB_CLOSE_DELAY=-1", "", "");
        pool.setMaxConnections(64);
        factory.setPersistenceUnitName("fhir");
        factory.setDataSource(pool);
        factory.setJpaPropertyMap(Map.of(
                "hibernate.dialect", HapiFhirH2Dialect.class.getName(),
                "hibernate.hbm2ddl.auto", "update",
                "hibernate.search.enabled", "false"));
        return factory;
    }
}
