<!-- `mvn` puts MapReduce's jars and its example programs where Apache's own archive has them. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>creel</groupId>
  <artifactId>hadoop</artifactId>
  <version>3.4.2</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- It comes first because it needs a Jersey that hadoop-client leaves out. -->
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-yarn-common</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-client</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-mapreduce-client-app</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId>
      <artifactId>hadoop-mapreduce-examples</artifactId>
      <version>${project.version}</version>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <build>
    <defaultGoal>dependency:copy-dependencies</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputDirectory>${project.basedir}/share/hadoop/mapreduce</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
